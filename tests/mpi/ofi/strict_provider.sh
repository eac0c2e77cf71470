# Each profile of the strict provider stops a client that breaks one of its rules.
# @on ofi-efa ofi-cxi ofi-opx
# @build tests/profiles/fabric_client

# libpsm, which Debian's libfabric loads, would write a file for each abort.
IPATH_NO_BACKTRACE=1 HFI_NO_BACKTRACE=1 expect '^([0-9]{2}) of \1 cases passed' "$TEST_FABRIC_CLIENT"
