# shellcheck shell=bash disable=SC2034 # the scripts use these variables
# Runs init scripts in one shell, with the names and options that scripts for the official image rely on.
# Arguments: a file for the position of the current script, the server's configuration file, and the scripts.
set -o errexit -o errtrace -o pipefail
holdfast_progress=$1 holdfast_config=$2 holdfast_socket=$PGHOST holdfast_position=0
shift 2

DATABASE_ALREADY_EXISTS='' POSTGRES_HOST_AUTH_METHOD=${POSTGRES_HOST_AUTH_METHOD:-scram-sha-256}
psql=(docker_process_sql)

docker_process_sql() {
  PGHOST=$holdfast_socket PGHOSTADDR='' PGUSER=$POSTGRES_USER PGDATABASE=$POSTGRES_DB \
    psql -X -w --set=ON_ERROR_STOP=1 "$@"
}

docker_process_init_files() {
  local f
  local -A holdfast_unpackers=([gz]=gzip [xz]=xz [zst]=zstd)
  for f in "$@"; do
    # A script may call this for files of its own.
    ((${#FUNCNAME[@]} > 2)) || printf %s $((holdfast_position++)) >|"$holdfast_progress"
    if [[ $f == *.sql ]]; then
      docker_process_sql --file="$f"
    elif [[ $f =~ \.sql\.(gz|xz|zst)$ ]]; then
      "${holdfast_unpackers[${BASH_REMATCH[1]}]}" -dc <"$f" | docker_process_sql
    elif [[ $f == *.sh && -x $f ]]; then
      "$f"
    elif [[ $f == *.sh ]]; then
      # shellcheck source=/dev/null
      source "$f"
    fi
  done
}

docker_temp_server_stop() { pg_ctl stop; }

docker_temp_server_start() {
  [[ ${1:-} != postgres ]] || shift
  pg_ctl start --options="-c config_file=$holdfast_config ${*@Q}"
}

# file_env NAME [DEFAULT] exports NAME with its own value, the content of the file NAME_FILE, or the default.
file_env() {
  local -n holdfast_value=$1
  local holdfast_pointer=$1_FILE
  if [[ -n ${!holdfast_pointer:-} ]]; then
    [[ -z ${holdfast_value:-} ]] || { echo "error: set only one of $1 and $holdfast_pointer" >&2 && exit 1; }
    holdfast_value=$(cat "${!holdfast_pointer}")
  fi
  export "$1=${holdfast_value:-${2:-}}"
  unset "$holdfast_pointer"
}

docker_process_init_files "$@"
