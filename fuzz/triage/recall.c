#include "fuzz/triage/recall.h"

#include "fuzz/triage/explanation.h"

/* Whether `words` are one of the parts of `list`, which has "; " between them. */
static bool lists(const char *list, const char *words) {
    const size_t length = strlen(words);
    for (const char *at = list; (at = strstr(at, words)); at++)
        if ((at == list || (at - list > 1 && at[-2] == ';')) && (!at[length] || at[length] == ';'))
            return true;
    return false;
}

static afz_theme theme_in(const char *needs) {
    for (afz_theme theme = AFZ_NO_THEME + 1; theme <= AFZ_UNEXAMINED; theme++) {
        char words[128];
        afz_cause_describe(words, sizeof words, &(afz_cause){.theme = theme});
        if (lists(needs, words)) return theme;
    }
    return AFZ_NO_THEME;
}

bool afz_cause_recall(afz_cause *cause, const afz_trial_record *trial) {
    *cause = (afz_cause){.kind = trial->result.kind,
                         .backward = afz_failure_is_backward(&trial->result)};
    snprintf(cause->signature, sizeof cause->signature, "%s",
             trial->signature ? trial->signature : "");
    if (!trial->needs) return false;
    cause->theme = theme_in(trial->needs);
    for (int i = 0; i < afz_trait_count; i++)
        if (lists(trial->needs, afz_traits[i].words)) cause->needs |= (afz_trait_set)1 << i;
    char words[400];
    afz_cause_describe(words, sizeof words, cause);
    return strcmp(words, trial->needs) == 0;
}

/* What follows the first part is advice, or a probe's answer, and depends on the case. */
afz_said afz_explanation_recall(const afz_trial_record *trial) {
    char text[sizeof((afz_explanation *)0)->cause] = "";
    if (trial->explanation) afz_append(text, sizeof text, "%s", trial->explanation);
    text[strcspn(text, ";")] = '\0';
    if (!*text || strcmp(text, AFZ_UNEXPLAINED) == 0) return (afz_said){0};
    char *aside = strstr(text, " (or");
    if (!aside) return (afz_said){afz_text_hash(text), 0};
    text[strlen(text) - strlen(")")] = '\0';
    const char *rival = strstr(aside, "apart: ");
    *aside = '\0';
    return (afz_said){afz_text_hash(text), rival ? afz_text_hash(rival + strlen("apart: ")) : 0};
}

bool afz_failure_is_unexamined(const afz_trial_record *trial) {
    if (trial->result.verdict != AFZ_FAIL || !trial->signature) return false;
    afz_cause unexamined;
    afz_cause_make(&unexamined, &trial->result, AFZ_UNEXAMINED, 0);
    const char *theme = strchr(trial->signature, '-'); /* a failure's kind may not be its cause's */
    return theme && strcmp(theme, strchr(unexamined.signature, '-')) == 0;
}
