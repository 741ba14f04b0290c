# shellcheck shell=bash disable=SC2154 # lab sets $here
# The servers between the oldest that Holdfast supports and those that the other suites run.

postgres_image 14.23 alpine 70 /usr/lib
postgres_image 15.18 alpine 70 /usr/lib
postgres_image 16.14 alpine 70 /usr/lib

# shellcheck source=lab/images/mongodb.sh
source "$here/images/mongodb.sh"
conda_forge "$LAB_TOOLS/mongodb/6" mongodb=6.0.16
mongodb_image 6.0.16
