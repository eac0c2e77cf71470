# In a directory that all users share, no other user can read a published port or choose one for us.
((EUID == 0)) || skip "acting as another user needs root"
shared=$(mktemp -d)
trap 'rm -rf "$shared"' EXIT
chmod 777 "$shared"
export WEFT_NAME_DIRECTORY=$shared
other=(setpriv --reuid 65534 --regid 65534 --clear-groups)
mpicc -o names "$TEST_ROOT/tests/system/programs/name_service.c"

umask 0
./names publish ocean secret-port
expect '^secret-port$' ./names lookup ocean
refused 'published already' ./names publish ocean another-port
file=$(echo "$shared"/*)
"${other[@]}" sh -c "ls -lA $shared; cat $file" >seen 2>&1 || true
! grep secret-port seen || fail "another user can read the port"

# is_refused COMMAND...: the command puts something in the file's place, which is not believed.
is_refused() {
    "$@"
    refused 'not a private file' ./names lookup ocean
    refused 'not a private file' ./names publish ocean secret-port
    rm "$file"
}
mv "$file" "$shared/real"
is_refused install -o 65534 -m 600 "$shared/real" "$file"
is_refused install -m 666 "$shared/real" "$file"
is_refused "${other[@]}" ln -s real "$file"
is_refused "${other[@]}" mkfifo "$file"
./names publish land other-port
is_refused "${other[@]}" mv "$shared"/weft-* "$file"
refused 'is not published' ./names lookup ocean
