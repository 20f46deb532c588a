/* Items found by name, and kept in the order in which they came. */
#ifndef AFZ_REPORTS_LIST_H
#define AFZ_REPORTS_LIST_H

#include "core/base.h"

/* An item is a struct whose first field is `char *name`. All zero is an empty list. */
typedef struct afz_list {
    void **items;
    int count;
    void *tree;
} afz_list;

/* The item of that name; a new one is `size` zeroed bytes. A list that holds `limit` items gives
 * every new name one more item, called "(others)". NULL if memory ran out. */
void *afz_list_item(afz_list *list, const char *name, size_t size, int limit);

/* NULL if there is none of that name. */
void *afz_list_find(const afz_list *list, const char *name);

/* `release`, which may be NULL, frees what an item holds besides its name. */
void afz_list_free(afz_list *list, void (*release)(void *item));

/* Declares `item`, a `const type *`, and runs the next statement for each. */
#define AFZ_EACH(type, item, list)                                                                 \
    for (int item##_at = 0; item##_at < (list).count; item##_at++)                                 \
        for (const type *(item) = (list).items[item##_at]; (item); (item) = NULL)

#endif
