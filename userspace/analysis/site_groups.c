#include "analysis/site_groups.h"

static uint64_t hash_text(uint64_t hash, const char *text)
{
    for (; text && *text; text++)
        hash = map_mix(hash, (unsigned char)*text);
    return map_mix(hash, 0);
}

void site_groups_extend(struct site_groups *groups, const struct job *job)
{
    for (size_t i = groups->firsts.count; i < job->sites.count; i++) {
        const struct job_site *site = &job->sites.at[i];
        uint64_t key = map_mix(0, i);

        if (groups->by_symbol)
            key = hash_text(hash_text(1, job->modules.at[site->module].path), site->symbol);
        else if (site->file && site->line)
            key = hash_text(hash_text((uint32_t)site->line, site->file), site->symbol);
        if (!map_get(&groups->places, key))
            map_put(&groups->places, key, i + 1);
        *VEC_PUSH(groups->firsts) = (uint32_t)map_get(&groups->places, key) - 1;
    }
}

void site_groups_free(struct site_groups *groups)
{
    VEC_FREE(groups->firsts);
    map_free(&groups->places);
}
