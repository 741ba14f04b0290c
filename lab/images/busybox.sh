# shellcheck shell=bash disable=SC2154 # lib/images.sh sets $work
# The pods' sandbox, and a small image for tests.

add_busybox "$work/busybox"
add_image lab.local/pause:1 '{"Entrypoint": ["/bin/sleep", "2147483647"], "User": "65535:65535"}' "$work/busybox"
add_image lab.local/busybox:1 '{"Cmd": ["sh"], "Env": ["PATH=/bin"]}' "$work/busybox"
