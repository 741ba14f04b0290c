# shellcheck shell=bash
# conda-forge's Postgres under the official images' names, with their users. All use glibc, whatever the name says.

postgres_image 17.4 alpine 70 /usr/lib
postgres_image 17.4 bookworm 999 "/usr/lib/$(uname -m)-linux-gnu"
postgres_image 17.5 alpine 70 /usr/lib
postgres_image 18.3 alpine 70 /usr/lib
