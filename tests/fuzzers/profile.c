/* Any text is refused in one line, or gives a profile whose own text gives the same adders. */
#include "core/profile.h"
#include "tests/fuzzers/fuzzer.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    char *given = strndup((const char *)bytes, size);
    afz_profile profile;
    afz_error error = {""};
    if (afz_profile_parse(&profile, "given", given, &error)) {
        char text[AFZ_PROFILE_TEXT];
        afz_profile again;
        afz_profile_format(text, &profile);
        require(afz_profile_parse(&again, "written", text, &error));
        require(memcmp(profile.adders, again.adders, sizeof again.adders) == 0);
    } else {
        require_one_line(&error);
    }
    free(given);
    return 0;
}
