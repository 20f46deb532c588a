/* Lists of formats, features and conventions that many CPU kernels declare. */
#ifndef AFZ_KERNELS_CPU_WORDS_H
#define AFZ_KERNELS_CPU_WORDS_H

#define HALF "f16 bf16"
#define WIDE "f32 f16 bf16"
#define BYTE "e4m3 e5m2"

#define PLAIN "gqa scale causal window lse"
#define PREFILL PLAIN " softcap alibi dv lengths query_lengths packed strides"
#define MASKED PLAIN " mask bias softcap dv strides"
#define SERVING PLAIN " softcap sinks lengths paged strides"
#define EVERYTHING PREFILL " chunk first_keys mask bias sinks paged out_dtype channel_strides"

#define EVERY_MEANING                                                                              \
    "align=bottom-right|top-left alibi=absolute|signed table=dense|csr "                           \
    "descale=tensor|head|batch deterministic batch_invariant"

#endif
