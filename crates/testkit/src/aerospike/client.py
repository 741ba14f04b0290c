"""write HOSTS: writes until standard input ends, then lists what was acknowledged.

missing HOSTS: counts the records listed on standard input that the cluster lacks.
delete HOSTS: deletes them.
ballast HOSTS: writes as many records of 100 kB as standard input says.
ask HOSTS: sends the info command on standard input to every node.
"""

import itertools
import select
import sys

import aerospike

FIRST_RECORDS = 2000
PAUSE_SECONDS = 0.03

command, hosts = sys.argv[1:]
seeds = [host.partition(":") for host in hosts.split(",")]
client = aerospike.client({"hosts": [(host, int(port or 3000)) for host, _, port in seeds], "tend_interval": 250})


def put(number):
    client.put(("test", "numbers", number), {"n": number})


def is_missing(number):
    try:
        return client.get(("test", "numbers", number))[2] != {"n": number}
    except aerospike.exception.RecordNotFound:
        return True


if command == "ask":
    for _, answer in client.info_all(sys.stdin.read()).values():
        print(answer.strip())
elif command == "missing":
    print(sum(is_missing(int(line)) for line in sys.stdin))
elif command == "delete":
    for line in sys.stdin:
        client.remove(("test", "numbers", int(line)))
elif command == "ballast":
    for number in range(int(sys.stdin.read())):
        client.put(("test", "ballast", number), {"text": "x" * 100_000})
else:
    acknowledged = []
    for number in itertools.count():
        if len(acknowledged) >= FIRST_RECORDS and select.select([sys.stdin], [], [], PAUSE_SECONDS)[0]:
            break
        try:
            put(number)
        except aerospike.exception.AerospikeError:
            if number > 2 * FIRST_RECORDS > 2 * len(acknowledged):
                raise
            continue
        acknowledged.append(number)
        if len(acknowledged) == FIRST_RECORDS:
            print("loaded", flush=True)
    print(*acknowledged, sep="\n")
