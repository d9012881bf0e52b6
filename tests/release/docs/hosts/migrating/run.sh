build addon.cpp -shared -fPIC -isystem "$ROOT/build/tests/addon/include" -Wl,-z,nodelete
mv addon.cpp.out addon.node
[[ $(node host.js) == 'model blas shut down' ]]
