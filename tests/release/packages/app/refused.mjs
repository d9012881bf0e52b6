// Imports the package where it cannot work, and prints why opening a GPU and listing them fail.
// usage: refused.mjs [PLATFORM ARCHITECTURE], to pretend to be on those

import process from 'node:process';

const [platform, arch] = process.argv.slice(2);
if (platform) Object.defineProperties(process, { platform: { value: platform }, arch: { value: arch } });

const { CuholdError, devices, init } = await import('cuhold');
for (const use of [async () => init().open(0), devices]) {
  await use().catch((error) => console.log(error instanceof CuholdError ? `${error.code}: ${error.message}` : error));
}
