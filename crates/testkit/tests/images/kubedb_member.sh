# shellcheck shell=bash
# Stands in for a pod of KubeDB's: a real server, on a volume that has the files which KubeDB's scripts write.
# db-0 is the primary. Its standby has a replication slot, as under `walLimitPolicy: ReplicationSlot`.
set -e
export PGDATA=/var/pv/data PGPASSWORD=$POSTGRES_PASSWORD
slot=${HOSTNAME//-/}

if [[ $HOSTNAME != db-0 ]]; then
  until psql --host=db --command="select pg_create_physical_replication_slot('$slot', true)"; do sleep 1; done
  if [[ ! -e $PGDATA/PG_VERSION ]]; then
    touch /var/pv/BOOTSTRAP_INITIALIZATION_STARTED
    pg_basebackup --host=db --checkpoint=fast --pgdata="$PGDATA"
    rm /var/pv/BOOTSTRAP_INITIALIZATION_STARTED
  fi
  touch "$PGDATA/standby.signal"
elif [[ ! -e $PGDATA/PG_VERSION ]]; then
  initdb --username=postgres
  postgres --single -c password_encryption=md5 postgres <<<"alter role postgres password '$POSTGRES_PASSWORD'"
fi

chmod 700 "$PGDATA"
mkdir -p /var/pv/wal_archive
tee "$PGDATA/postgresql.conf" >/var/pv/postgresql.conf <<SETTINGS
wal_level = replica
max_wal_senders = 90
max_replication_slots = 90
wal_log_hints = on
archive_mode = always
archive_command = 'cp %p /var/pv/wal_archive/%f'
shared_preload_libraries = 'pg_stat_statements'
password_encryption = md5
primary_conninfo = 'application_name=$HOSTNAME host=db user=postgres password=$POSTGRES_PASSWORD'
primary_slot_name = $slot
listen_addresses = '*'
lc_messages = 'en_US.utf8'
include_if_exists = '/etc/config/user.conf'
include_if_exists = '/etc/config/inline.conf'
SETTINGS
printf '%s\n' 'local all all trust' 'host all all all md5' 'host replication all all md5' >"$PGDATA/pg_hba.conf"
exec postgres
