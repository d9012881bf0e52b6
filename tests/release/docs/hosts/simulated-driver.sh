cat >lifetime.test.js <<'END'
# SAMPLE function simulate
END
node --test --test-reporter=tap lifetime.test.js | tee results
grep -qx '# pass 2' results
