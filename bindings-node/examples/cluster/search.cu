// Finds the first entry of a sorted table that is at least `*key`, and gives its index and its value. If there is none,
// the index is `count`.
extern "C" __global__ void search(const unsigned *table, unsigned count, const unsigned *key, unsigned *found) {
  unsigned low = 0, high = count;
  while (low < high) {
    const unsigned middle = low + (high - low) / 2;
    if (table[middle] < *key) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  found[0] = low;
  if (low < count) found[1] = table[low];
}
