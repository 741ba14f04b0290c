#!/usr/bin/env bash
# The usual upgrade from Postgres 17 to 18: stop, pg_upgrade --link, start, and copy two standbys again.
#
#   upgrade_by_hand.sh FOLDER HOST <password
#
# It works on a copy of the server at HOST, in a folder that it removes. It prints the seconds from the stop until a
# write succeeds, and until a synchronous commit does.
set -euo pipefail
folder=$1 old=$LAB_TOOLS/clients/bin new=$LAB_TOOLS/postgres/18/bin
if ((EUID == 0)); then
  install -d -o nobody "$folder"
  trap 'rm -rf "$folder"' EXIT
  # Its servers end with this namespace.
  unshare --pid --fork --kill-child setpriv --reuid=nobody --regid=nogroup --clear-groups bash "$0" "$@"
  exit
fi
cd "$folder"
export PGUSER=postgres PGHOST=$folder PGPORT=15450 LANG=C.UTF-8 HOME=$folder
exec 3>&1 >log

PGPASSWORD=$(cat) "$old/pg_basebackup" --host "$2" --port 5432 --pgdata old --checkpoint=fast
"$new/initdb" --username=postgres --auth=trust new 2>&1
printf '%s\n' "listen_addresses = ''" "unix_socket_directories = '$folder'" "max_locks_per_transaction = 256" |
  tee -a old/postgresql.conf new/postgresql.conf
"$old/pg_ctl" start --pgdata old --log log --timeout 600
"$old/psql" --command checkpoint
sync --file-system .

began=$EPOCHREALTIME
elapsed() { awk "BEGIN { print $EPOCHREALTIME - $began }" >&3; }
"$old/pg_ctl" stop --pgdata old --timeout 600
"$new/pg_upgrade" --link --jobs "$(nproc)" --old-bindir "$old" --old-datadir old --new-datadir new --username postgres
"$new/pg_ctl" start --pgdata new --log log
"$new/psql" --command 'create table written ()'
elapsed

for standby in 1 2; do
  { "$new/pg_basebackup" --pgdata "standby$standby" --checkpoint=fast --write-recovery-conf &&
    "$new/pg_ctl" start --pgdata "standby$standby" --log log --options "-p $((PGPORT + standby))"; } &
done
"$new/psql" --command "alter system set synchronous_standby_names = 'ANY 1 (*)'" --command 'select pg_reload_conf()'
wait -n
"$new/psql" --command 'create table replicated ()'
elapsed
