/* Stands in for Zephyr with GCC 15. Zephyr makes int32_t an `int`, but that compiler's intrinsics
   are built in, and still take pointers to `long`. */
#pragma once

#undef __INT32_TYPE__
#undef __UINT32_TYPE__
#define __INT32_TYPE__ int
#define __UINT32_TYPE__ unsigned int

#ifdef __cplusplus
#include <arm_mve.h>

#undef vldrwq_s32
#undef vldrwq_z_s32
#undef vld2q_s32
#undef vstrwq_s32
#undef vstrwq_p_s32
inline int32x4_t vldrwq_s32(const long* from) { return __arm_vldrwq_s32((const int*)from); }
inline int32x4_t vldrwq_z_s32(const long* from, mve_pred16_t lanes) {
  return __arm_vldrwq_z_s32((const int*)from, lanes);
}
inline int32x4x2_t vld2q_s32(const long* from) { return __arm_vld2q_s32((const int*)from); }
inline void vstrwq_s32(long* to, int32x4_t values) { __arm_vstrwq_s32((int*)to, values); }
inline void vstrwq_p_s32(long* to, int32x4_t values, mve_pred16_t lanes) {
  __arm_vstrwq_p_s32((int*)to, values, lanes);
}
#endif
