#include "names.h"
#include "facts.h"
#include <stdlib.h>
#include <string.h>

#define MAX_NAMES 65536

static bool append(struct mq_names *names, const char *text, uint32_t earlier)
{
    char **texts = mq_grow(names->texts, names->count, &names->text_capacity, sizeof *texts, MAX_NAMES);
    if (texts)
        names->texts = texts;
    uint32_t *links =
        mq_grow(names->earlier, names->count, &names->earlier_capacity, sizeof *links, MAX_NAMES);
    if (links)
        names->earlier = links;
    char *copy = texts && links ? strdup(text) : NULL;
    if (!copy)
        return false;
    texts[names->count] = copy;
    links[names->count++] = earlier;
    return true;
}

uint32_t mq_names_add(struct mq_names *names, const char *text)
{
    if (!text || !*text || (!names->count && !append(names, "", 0)))
        return 0;
    uint32_t hash = 0;
    for (const char *letter = text; *letter; letter++)
        hash = hash * 31 + (unsigned char)*letter;
    uint32_t *latest = &names->latest[hash % MQ_NAME_BUCKETS];
    for (uint32_t number = *latest; number; number = names->earlier[number])
        if (strcmp(names->texts[number], text) == 0)
            return number;
    if (!append(names, text, *latest))
        return 0;
    *latest = (uint32_t)names->count - 1;
    return *latest;
}

const char *mq_names_text(const struct mq_names *names, uint32_t number)
{
    return number < names->count ? names->texts[number] : "";
}

void mq_names_release(struct mq_names *names)
{
    for (size_t i = 0; i < names->count; i++)
        free(names->texts[i]);
    free(names->texts);
    free(names->earlier);
    *names = (struct mq_names){0};
}
