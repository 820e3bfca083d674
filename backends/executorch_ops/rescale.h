// The arithmetic of sample::rescale: int32 to int8, rounded as backend_abi.h says.
#pragma once

#include <algorithm>
#include <cstdint>

namespace sample {

// Within these bounds, nothing overflows 64 bits.
inline bool is_valid_scale(int64_t multiplier, int64_t shift) {
    return multiplier >= 0 && multiplier <= INT32_MAX && shift >= 1 && shift <= 62;
}

inline void rescale(const int32_t *in, int8_t *out, int64_t count, int64_t multiplier,
                    int64_t shift) {
    const int64_t half = int64_t{1} << (shift - 1);
    for (int64_t i = 0; i < count; i++)
        out[i] = static_cast<int8_t>(
            std::clamp<int64_t>((in[i] * multiplier + half) >> shift, INT8_MIN, INT8_MAX));
}

} // namespace sample
