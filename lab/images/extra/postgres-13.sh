# shellcheck shell=bash
# The oldest server that Holdfast supports.

postgres_image 13.23 alpine 70 /usr/lib
