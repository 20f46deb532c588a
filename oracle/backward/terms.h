/* A contract and a problem's formats, turned into the numbers of the gradients' limits. */
#ifndef AFZ_ORACLE_BACKWARD_TERMS_H
#define AFZ_ORACLE_BACKWARD_TERMS_H

#include "core/result.h"
#include "oracle/limit.h"

AFZ_BEGIN_C

/* Underflow in float32, 256 times over, as the forward pass allows it. */
#define AFZ_FLUSHED 0x1p-118

/* A gradient is a sum of weights times operands, as the output is: dS K, dS Q, P dO, or dS alone.
 * So it has the output's terms, with its weights as P, its operand as V and itself as the output.
 */
typedef struct afz_grad_sum {
    afz_terms terms;
    afz_row row;
    double max_weight; /* past this a weight may overflow its format */
    double max_worst;  /* past this worst-case error a partial sum may overflow */
    double again;      /* the unit roundoff of one more rounding of the whole sum, or 0 */
    double tiny;       /* all underflow but the weights' and the last rounding's */
} afz_grad_sum;

typedef struct afz_grad_terms {
    afz_terms forward;
    afz_terms dp; /* of dO . v, as if dO were Q and V were K */
    double max_dout;
    double max_p;   /* past this P may overflow before dS is formed */
    bool symmetric; /* every rounding treats x and -x alike */
    afz_grad_sum of[AFZ_GRADIENTS];
} afz_grad_terms;

AFZ_INLINE afz_tensor *afz_gradient_tensor(const afz_problem *p, int gradient) {
    return afz_problem_tensor(p, AFZ_GRAD_OUT + gradient);
}

/* The input that the weights of dQ, dK or dV multiply. */
AFZ_INLINE afz_role afz_gradient_operand(int gradient) {
    return gradient == AFZ_IN_DQ ? AFZ_K : gradient == AFZ_IN_DK ? AFZ_Q : AFZ_GRAD_OUT;
}

/* `forward` is afz_terms_make's, for the same problem. */
void afz_grad_terms_make(afz_grad_terms *terms, const afz_problem *problem,
                         const afz_terms *forward);

AFZ_END_C
#endif
