cat >app.mjs <<'END'
import { init } from 'cuhold';
const gpu = await init().open(0);
await (await gpu.upload(Int32Array.of(1))).read(Int32Array);
END
trap 'cat log >&2' EXIT
{
  # SAMPLE CUHOLD_TRACE=trace.json
} 2>log
[[ -s log && -s trace.json ]]
