/* Whether a case is inside a domain, and the nearest one that is. */
#include "core/domain.h"

#include <math.h>

static double number_of(const afz_key *key, const afz_case *c, int index) {
    const double value = afz_key_get(key, c, index < afz_key_count(key, c) ? index : 0);
    return isnan(value) ? afz_case_scale(c) : value;
}

/* The range's value that is nearest to value `index` of the key. */
static double nearest(const afz_range *range, const afz_key *key, const afz_case *c, int index) {
    if (isnan(range->low)) return NAN; /* scale=default */
    const double low = range->low_key ? number_of(range->low_key, c, index) : range->low;
    const double high = range->high_key ? number_of(range->high_key, c, index) : range->high;
    if (key->type == AFZ_SET) /* from one set to another that holds it */
        return (double)((c->grad | (int64_t)low) & (int64_t)high & afz_case_differentiable(c));
    const double inside = fmax(fmin(number_of(key, c, index), high), low);
    if (range->step == 0) return inside;
    const double stepped = low + round((inside - low) / range->step) * range->step;
    return stepped > high && stepped > low ? stepped - range->step : stepped;
}

/* How many of the key's values the rule speaks of. A range that follows a list makes one. */
static int values_under(const afz_domain *domain, const afz_rule *rule, int option,
                        const afz_case *c) {
    const afz_range *range = afz_rule_range(domain, rule, option, 0);
    const afz_key *other = range->low_key ? range->low_key : range->high_key;
    if (rule->width > 1) return rule->width;
    const bool follows = other && other->type == AFZ_LIST && rule->key->type == AFZ_LIST;
    return (int)afz_imax(afz_key_count(rule->key, c), follows ? afz_key_count(other, c) : 1);
}

static double distance(const afz_domain *domain, const afz_rule *rule, int option,
                       const afz_case *c) {
    const afz_key *key = rule->key;
    double sum = key->type == AFZ_LIST && rule->width > 1 && c->b != rule->width;
    for (int i = 0; i < values_under(domain, rule, option, c); i++) {
        const double to = nearest(afz_rule_range(domain, rule, option, i), key, c, i);
        if (isnan(to))
            sum += !isnan(afz_key_get(key, c, 0));
        else
            sum += fabs((key->type == AFZ_REAL ? (float)to : to) - number_of(key, c, i));
    }
    return sum;
}

/* Between two names the later wins, so that alibi=absolute under none|signed keeps an ALiBi. */
static int nearest_option(const afz_domain *domain, const afz_rule *rule, const afz_case *c) {
    int best = 0;
    double least = INFINITY;
    for (int option = 0; option < rule->options; option++) {
        const double apart = distance(domain, rule, option, c);
        if (apart < least || (apart == least && rule->key->type == AFZ_CHOICE))
            best = option, least = apart;
    }
    return best;
}

static bool holds(const afz_domain *domain, const afz_rule *rule, const afz_case *c) {
    for (int option = 0; option < rule->options; option++)
        if (distance(domain, rule, option, c) == 0) return true;
    return false;
}

/* A rule that names another key can ask for what this key cannot hold, such as d=nk. */
static double within_limits(const afz_key *key, double value) {
    return value < key->low ? key->low : value > key->high ? key->high : value;
}

static void obey(afz_case *c, const afz_domain *domain, const afz_rule *rule) {
    const afz_key *key = rule->key;
    const int option = nearest_option(domain, rule, c);
    const int count = values_under(domain, rule, option, c);
    double values[AFZ_MAX_LENGTHS] = {0};
    for (int i = 0; i < count; i++)
        values[i] = within_limits(key, nearest(afz_rule_range(domain, rule, option, i), key, c, i));
    afz_case_set(c, key, values[0]);
    for (int i = 1; i < count; i++) afz_key_put(key, c, i, values[i]);
    if (key->type == AFZ_LIST) afz_key_list(key, c)->count = count;
    if (key->type == AFZ_LIST && count > 1) c->b = count;
}

bool afz_domain_matches(const afz_domain *domain, const afz_case *c) {
    for (int i = 0; i < domain->rule_count; i++)
        if (!holds(domain, &domain->rules[i], c)) return false;
    return true;
}

/* Whether the kernel takes any value of the key but its default. */
static bool takes(const afz_domain *domain, const afz_key *key) {
    const bool opened = (key->feature & AFZ_STRIDES) && (domain->named & afz_key_bit(key));
    return !(key->feature & ~domain->features) || opened;
}

static bool takes_any_lengths(const afz_domain *domain, const afz_case *c, bool keys) {
    return c->packed || (keys && c->page) ||
           (domain->features & (keys ? AFZ_LENGTHS : AFZ_QUERY_LENGTHS));
}

/* The feature kv_dtype means an 8-bit cache under 16-bit queries; a rule on the key can say more.
 */
static bool takes_cache_format(const afz_domain *domain, const afz_case *c) {
    return c->kv_dtype == c->dtype || (domain->named & afz_key_bit(AFZ_KEY(kv_dtype))) ||
           (afz_dtype_size((int)c->dtype) == 2 && afz_dtype_is_8bit(c->kv_dtype));
}

static bool is_plain(const afz_lengths *lengths) {
    return lengths->count == 1 && lengths->of[0] > 0;
}

/* The elements that make up the domain's alignment in one tensor. */
static int64_t aligned_elements(const afz_domain *domain, const afz_case *c, int role) {
    const int64_t dtype = role == AFZ_Q ? c->dtype : role == AFZ_OUT ? c->out_dtype : c->kv_dtype;
    return role > AFZ_OUT ? 1 : afz_ceil_div(domain->alignment, afz_dtype_size((int)dtype));
}

/* The nearest layout of one tensor that the kernel takes. */
static afz_layout allowed_layout(const afz_domain *domain, const afz_case *c, int role) {
    afz_layout layout = c->layout[role];
    const int64_t unit = aligned_elements(domain, c, role);
    const afz_key *order =
        afz_key_at(offsetof(afz_case, layout) + (size_t)role * sizeof(afz_layout));
    if (unit > 1 || !(domain->features & AFZ_CHANNEL_STRIDES)) {
        if (!(domain->named & afz_key_bit(order))) layout.order %= AFZ_CHANNEL_LAST_ORDERS;
        layout.gap[3] = 0;
    }
    for (int axis = 0; axis < 3; axis++) layout.gap[axis] = afz_round_up(layout.gap[axis], unit);
    layout.offset = afz_round_up(layout.offset, unit);
    return layout;
}

/* A kernel that names the output's order means dO's too. */
static int64_t allowed_dout_order(const afz_domain *domain, const afz_case *c) {
    if (domain->named & afz_key_bit(AFZ_KEY(dout_order))) return c->dout_order;
    if (domain->named & afz_key_bit(AFZ_KEY(layout[AFZ_OUT]))) return c->layout[AFZ_OUT].order;
    const bool any = domain->alignment == 1 && (domain->features & AFZ_CHANNEL_STRIDES);
    return any || c->dout_order == c->layout[AFZ_OUT].order
               ? c->dout_order
               : c->dout_order % AFZ_CHANNEL_LAST_ORDERS;
}

static bool admits_layouts(const afz_domain *domain, const afz_case *c, afz_error *why) {
    if (c->grad && c->dout_order != allowed_dout_order(domain, c))
        return afz_fail(why, "it does not take that dout_layout");
    for (int role = 0; role < AFZ_LAID_OUT; role++) {
        const afz_layout allowed = allowed_layout(domain, c, role);
        if (memcmp(&allowed, &c->layout[role], sizeof allowed) != 0 ||
            (role <= AFZ_K ? c->d : c->dv) % aligned_elements(domain, c, role))
            return afz_fail(why, "it needs the rows of %s contiguous, and aligned to %lld bytes",
                            afz_role_names[role], (long long)domain->alignment);
    }
    return true;
}

bool afz_domain_admits(const afz_domain *domain, const afz_case *c, afz_error *why) {
    if (!afz_case_check(c, why)) return false;
    for (const afz_key *key = afz_keys; key->name; key++)
        if (!takes(domain, key) && !afz_key_is_default(key, c))
            return afz_fail(why, "it does not declare the feature %s",
                            afz_feature_names[__builtin_ctz(key->feature)]);
    for (int i = 0; i < domain->rule_count; i++) {
        const afz_rule *rule = &domain->rules[i];
        if (afz_key_matters(rule->key, c) && !holds(domain, rule, c))
            return afz_fail(why, "it needs %s", rule->text);
    }
    if (!takes_cache_format(domain, c))
        return afz_fail(why, "it needs kv_dtype=dtype, or an 8-bit cache under 16-bit queries");
    if (!is_plain(&c->nq) && !takes_any_lengths(domain, c, false))
        return afz_fail(why, "it does not declare the feature query_lengths");
    if (!is_plain(&c->nk) && !takes_any_lengths(domain, c, true))
        return afz_fail(why, "it does not declare the feature lengths");
    return admits_layouts(domain, c, why);
}

void afz_case_interleave(afz_case *c) {
    c->nk = c->nq;
    c->dv = c->d;
    c->kv_dtype = c->dtype;
    c->page = c->spare = c->layout[AFZ_Q].repeat = 0;
    c->layout[AFZ_K] = c->layout[AFZ_V] = c->layout[AFZ_Q];
}

static bool has_rule(const afz_domain *domain, const afz_key *key) {
    for (int i = 0; i < domain->rule_count; i++)
        if (domain->rules[i].key == key) return true;
    return false;
}

static void mend_lengths(afz_lengths *lengths, int64_t b, bool any) {
    if (!any || b > AFZ_MAX_LENGTHS)
        *lengths = (afz_lengths){1, {afz_imax(afz_lengths_max(lengths), !any)}};
    if (lengths->count == 1) return;
    for (int64_t i = lengths->count; i < b; i++) lengths->of[i] = lengths->of[i % lengths->count];
    lengths->count = b;
}

/* Makes the keys agree with each other, and with what the kernel needs of lengths and layouts. */
static void mend(afz_case *c, const afz_domain *domain) {
    if (has_rule(domain, AFZ_KEY(hkv)))
        c->hq = afz_imin(afz_round_up(c->hq, c->hkv), AFZ_MAX_LENGTH / c->hkv * c->hkv);
    for (c->hkv = afz_imin(c->hkv, c->hq); c->hq % c->hkv;) c->hkv--;
    if (!takes_cache_format(domain, c)) c->kv_dtype = c->dtype;
    c->grad &= afz_case_differentiable(c);
    mend_lengths(&c->nq, c->b, takes_any_lengths(domain, c, false));
    mend_lengths(&c->nk, c->b, takes_any_lengths(domain, c, true));
    for (int role = 0; role < AFZ_LAID_OUT; role++) {
        const afz_key *size = role <= AFZ_K || c->dv == c->d ? AFZ_KEY(d) : AFZ_KEY(dv);
        const int64_t unit = aligned_elements(domain, c, role);
        const int64_t width = afz_round_up((int64_t)afz_key_get(size, c, 0), unit);
        if (unit > 1) afz_case_set(c, size, (double)afz_imin(width, AFZ_MAX_HEAD_SIZE));
        c->layout[role] = allowed_layout(domain, c, role);
        const afz_lengths *lengths = role == AFZ_Q ? &c->nq : &c->nk;
        if (role <= AFZ_V && (c->packed || c->page || lengths->count > 1))
            c->layout[role].repeat &= ~1;
    }
    if (c->grad) c->dout_order = allowed_dout_order(domain, c);
    afz_error ignored;
    if (!c->qkv || afz_case_check(c, &ignored)) return;
    if (has_rule(domain, AFZ_KEY(qkv)))
        afz_case_interleave(c);
    else
        c->qkv = 0;
}

bool afz_domain_fit(afz_case *c, const afz_domain *domain, afz_error *why) {
    memset(c->tensors, 0, sizeof c->tensors);
    for (int round = 0; round < 4; round++) {
        for (const afz_key *key = afz_keys; key->name; key++)
            if (!takes(domain, key) && !afz_key_is_default(key, c))
                afz_case_set(c, key, afz_key_default(key, c));
        for (int i = 0; i < domain->rule_count; i++)
            if (!holds(domain, &domain->rules[i], c)) obey(c, domain, &domain->rules[i]);
        mend(c, domain);
        afz_case_settle(c);
        if (afz_domain_admits(domain, c, why)) return true;
    }
    return false;
}
