#include "reports/list.h"

#include <search.h>
#include <stdlib.h>

static int by_name(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static void *add(afz_list *list, const char *name, size_t size) {
    void **items = reallocarray(list->items, (size_t)list->count + 1, sizeof(void *));
    if (!items) return NULL;
    list->items = items;
    char **item = calloc(1, size);
    if (!item) return NULL;
    *item = strdup(name);
    if (*item && tsearch(item, &list->tree, by_name)) return items[list->count++] = item;
    free(*item);
    free(item);
    return NULL;
}

void *afz_list_find(const afz_list *list, const char *name) {
    void **found = tfind(&name, &list->tree, by_name);
    return found ? *found : NULL;
}

void *afz_list_item(afz_list *list, const char *name, size_t size, int limit) {
    void *found = afz_list_find(list, name);
    if (!found && list->count >= limit) {
        name = "(others)";
        found = afz_list_find(list, name);
    }
    return found ? found : add(list, name, size);
}

void afz_list_free(afz_list *list, void (*release)(void *item)) {
    for (int i = 0; i < list->count; i++) {
        if (release) release(list->items[i]);
        free(*(char **)list->items[i]);
    }
    tdestroy(list->tree, free);
    free(list->items);
}
