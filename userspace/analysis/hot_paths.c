#include "analysis/hot_paths.h"

#include "analysis/site_groups.h"
#include "analysis/tables.h"

struct sibling {
    uint32_t node;
    uint64_t inclusive;
};

LARGEST_FIRST(sibling_order, struct sibling, inclusive, node)
LARGEST_FIRST(symbol_order, struct symbol_result, exclusive, site)

static void grow_tree(struct results *results, const uint64_t *counts, size_t stacks)
{
    const struct job *job = results->job;
    struct site_groups symbols = {.by_symbol = true};
    struct map places = {0};
    uint32_t *nodes = alloc_zeroed(stacks, sizeof *nodes);
    uint64_t *below = alloc_copy(counts, stacks * sizeof *counts);

    for (size_t i = stacks - 1; i; i--)
        below[job->stacks.at[i].caller < i ? job->stacks.at[i].caller : 0] += below[i];
    VEC_PUSH(results->tree)->inclusive = below[0];
    for (size_t i = 0; i < stacks; i++) {
        /* Samples without a stack get an unknown symbol, so that they are not lost from the sums. */
        uint64_t inclusive = i ? below[i] : counts[0];
        uint32_t parent = job->stacks.at[i].caller < i ? nodes[job->stacks.at[i].caller] : 0;
        if (!inclusive)
            continue;
        uint32_t site = site_groups_find(&symbols, job, job->stacks.at[i].site);
        struct sample_node *node = TABLE_ENTRY(results->tree, places, table_key(parent, site));
        node->site = site;
        node->parent = parent;
        node->exclusive += counts[i];
        node->inclusive += inclusive;
        nodes[i] = i ? (uint32_t)(node - results->tree.at) : 0;
    }
    site_groups_free(&symbols);
    map_free(&places);
    free(nodes);
    free(below);
}

static void link_children(struct results *results)
{
    struct sample_node *tree = results->tree.at;
    VEC(struct sibling) order = {0};

    for (uint32_t i = 1; i < results->tree.count; i++)
        *VEC_PUSH(order) = (struct sibling){i, tree[i].inclusive};
    TABLE_SORT(order, sibling_order);
    for (size_t i = order.count; i; i--) {
        struct sample_node *node = &tree[order.at[i - 1].node];
        node->sibling = tree[node->parent].child;
        tree[node->parent].child = order.at[i - 1].node;
    }
    VEC_FREE(order);
}

/* A recursive symbol's samples count once, at its outermost frame. */
static void list_symbols(struct results *results)
{
    const struct sample_node *tree = results->tree.at;
    uint32_t *depths = alloc_zeroed(results->job->sites.count, sizeof *depths);
    struct map places = {0};

    for (uint32_t at = tree[0].child; at;) {
        struct symbol_result *symbol = TABLE_ENTRY(results->symbols, places, tree[at].site);
        symbol->site = tree[at].site;
        symbol->exclusive += tree[at].exclusive;
        symbol->inclusive += depths[tree[at].site]++ ? 0 : tree[at].inclusive;
        uint32_t next = tree[at].child;
        for (; !next && at; at = tree[at].parent) {
            depths[tree[at].site]--;
            next = tree[at].sibling;
        }
        at = next;
    }
    TABLE_SORT(results->symbols, symbol_order);
    map_free(&places);
    free(depths);
}

void hot_paths_make(struct results *results, const uint64_t *counts, size_t stacks)
{
    if (!stacks)
        return;
    grow_tree(results, counts, stacks);
    link_children(results);
    list_symbols(results);
}
