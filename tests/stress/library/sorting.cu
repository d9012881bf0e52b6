// Enough of Thrust that the driver takes longer to compile its PTX than exit gives to most calls.
#include <cuhold/export.hpp>
#include <thrust/device_vector.h>
#include <thrust/sort.h>

template <class Key> static void sort_as(thrust::device_ptr<int> values, int n) {
  thrust::device_vector<Key> keys(values, values + n);
  thrust::sort(keys.begin(), keys.end());
  thrust::copy(keys.begin(), keys.end(), values);
}

// The values must fit in a short.
void sort_values(int *values, int n) {
  sort_as<short>(thrust::device_pointer_cast(values), n);
  sort_as<int>(thrust::device_pointer_cast(values), n);
  sort_as<long>(thrust::device_pointer_cast(values), n);
  sort_as<long long>(thrust::device_pointer_cast(values), n);
  sort_as<float>(thrust::device_pointer_cast(values), n);
  sort_as<double>(thrust::device_pointer_cast(values), n);
}

CUHOLD_EXPORT(sort_values)
