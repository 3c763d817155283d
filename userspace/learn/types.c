#include "learn/lesson.h"

#define MOST_TYPES 4096 /* to get past the direct ones */
#define ODD_SIZE 7321

static void learn_predefined(struct lesson *lesson)
{
    uint64_t out = lesson_store(lesson, NULL, 4);

    for (unsigned i = 1; i < LAYOUT_PREDEFINED_TYPES && lesson_copy(lesson); i++)
        if (MPI_IN_COPY(lesson, "Type_size", LAYOUT_FIRST_TYPE + i, out) &&
            puppet_int(&lesson->copy, out) <= UINT8_MAX)
            lesson->layout->predefined_sizes[i] = (uint8_t)puppet_int(&lesson->copy, out);
    puppet_kill(&lesson->copy);
}

void learn_types(struct lesson *lesson)
{
    uint64_t type;
    int made = 0;

    do
        type = MPI_MAKE(lesson, "Type_contiguous", ODD_SIZE, lesson->byte);
    while (!lesson_is_indirect(lesson, type) && ++made < MOST_TYPES);
    learn_pool(lesson, POOL_TYPE, type);
    uint64_t object = lesson_object(lesson, POOL_TYPE, type);
    /* A program with MPI linked in has only the functions that it uses. The size comes before the extent. */
    lesson->layout->type_size = image_address(lesson->image, "PMPI_Type_size")
                                    ? lesson_poke(lesson, "Type_size", type, object, false)
                                    : lesson_search_word(lesson, object, 0, ODD_SIZE);
    if (lesson->layout->abi == ABI_STANDARD)
        learn_predefined(lesson);
}
