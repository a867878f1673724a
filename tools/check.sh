#!/bin/sh
# R CMD check, failing on a warning as on an error. Usage: tools/check.sh tarball [option ...]
set -eu

mkdir -p .build
R CMD check --no-manual --output=.build "$@"
! grep '^Status:.*WARNING' .build/mixspline.Rcheck/00check.log
