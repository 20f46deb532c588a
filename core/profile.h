/* Profiles: the shipped ones, a user's files, and their text. */
#ifndef AFZ_CORE_PROFILE_H
#define AFZ_CORE_PROFILE_H

#include "core/base.h"

AFZ_BEGIN_C

enum { AFZ_MOST_PRODUCTS = 64, AFZ_FEWEST_BITS = 4, AFZ_MOST_ALIGNED = 40, AFZ_MOST_KEPT = 23 };
enum { AFZ_LOWEST_FLOOR = -150, AFZ_HIGHEST_FLOOR = -126, AFZ_PROFILE_TEXT = 4096 };

/* A function's error is at least that of rounding its result. */
#define AFZ_LEAST_FUNCTION_ERROR 0x1p-24
#define AFZ_MOST_FUNCTION_ERROR 0x1p-6

/* Lists of names, as core/words.h has them. */
extern const char *const afz_instruction_names[AFZ_INSTRUCTIONS + 1];
extern const char *const afz_function_names[AFZ_FUNCTIONS + 1];

/* What NVIDIA's PTX manual promises, by afz_function. */
extern const double afz_documented_errors[AFZ_FUNCTIONS];

/* The shipped profiles, by index from 0, and then NULL. */
const afz_profile *afz_profile_shipped(int index);

/* A shipped one; NULL, with a message, if there is no such name. */
const afz_profile *afz_profile_named(const char *name, afz_error *error);

/* For a compute capability such as 90. A card that has not been measured gets `any`. */
const afz_profile *afz_profile_of_card(int capability);

/* A shipped profile's name, or else a file. */
bool afz_profile_load(afz_profile *profile, const char *name, afz_error *error);

/* A profile with no adders, and the documented errors. */
void afz_profile_init(afz_profile *profile, const char *name);

/* A message starts with `name` and the line's number. */
bool afz_profile_parse(afz_profile *profile, const char *name, const char *text, afz_error *error);
void afz_profile_format(char text[AFZ_PROFILE_TEXT], const afz_profile *profile);

/* Append an adder's name, as in e4m3/wgmma (with no instruction if that is negative), and its
 * words, each after a space. */
void afz_adder_name_append(char *text, size_t size, int instruction, int dtype);
void afz_adder_append(char *text, size_t size, const afz_adder *adder);

/* The adder that limits allow for, whichever instruction a kernel uses on factors in `dtype`. */
afz_adder afz_profile_roughest(const afz_profile *profile, int dtype);

/* An adder that errs at least as much as either. */
afz_adder afz_adder_rougher(afz_adder a, afz_adder b);

/* The most that one block's sum is off by, over the sum of its terms' and accumulator's sizes. */
double afz_adder_error(const afz_adder *adder);

AFZ_END_C
#endif
