root=$(toolkit)
build blas.cpp -isystem"$root"/include{,/cccl} -L"$root"/lib{64,} -Wl,-rpath,"$root/lib64:$root/lib" -lcublas
[[ ${CUHOLD_DRIVER:-} != sim ]] || skip 'cuBLAS needs a real GPU'
./blas.cpp.out
