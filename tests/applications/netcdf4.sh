# netCDF4 writes collectively, through HDF5 and through PnetCDF.
# @conda netcdf4
# @args mpich
# shellcheck source=tests/applications/compare.bash
source "$TEST_ROOT/tests/applications/compare.bash"
answers_alike 4 records "$TEST_NETCDF4"
expect '^NETCDF4 True$' cat answer
expect '^NETCDF3_64BIT_DATA True$' cat answer
