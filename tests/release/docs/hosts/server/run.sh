mkfifo output
PORT=0 node server.mjs >output &
server=$!
trap 'kill $server' EXIT
exec 3<output
read -r port <&3

# The page's requests go to the port that this server was given. A machine may have no curl.
curl() {
  node --input-type=module --eval "process.stdout.write(await (await fetch('http://${1/8080/$port}')).text())"
}
{
  # SAMPLE curl
} >answers
diff answers <(printf '%s\n' 3 CUHOLD_ERR_DEVICE_LOST 4)
