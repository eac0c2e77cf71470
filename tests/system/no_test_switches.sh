# The device profiles, and the switches that undo Weft's workarounds, are in the tests' stand-in for
# libibverbs and in nothing that is installed.
# @debian libibverbs-dev librdmacm-dev
# @build tests/profiles/stand_in

for mark in TEST_PROFILE TEST_UNDO /run/profile- virtual_function_that_says_so asking_not_naming flips_a_bit; do
    grep -qF "$mark" "$TEST_STAND_IN" || fail "the stand-in no longer holds $mark"
    if grep -rlF "$mark" "$TEST_PREFIX"; then fail "the files above hold $mark"; fi
done
