#include "buffers.h"
#include "../modules.h"
#include "journal.h"
#include <stdlib.h>

enum { MOST_LOANS = 1 << 17, MOST_MISUSES = 256, SAMPLE_SIZE = 128 };
/* The search for an overlap takes a time in proportion to the work that the MPI has with the buffer. */
enum { LEAST_STEPS = 4096, STEPS_FOR_A_PIECE = 32 };
enum misuse { CHANGED = 1, SHARED };

/* The beginning of a buffer that the MPI is to write once. */
struct sample {
    size_t size;
    unsigned char bytes[SAMPLE_SIZE];
    bool has_changed[SAMPLE_SIZE];
};

/* Also a node of a treap, in order of `footprint.low`. */
struct mqt_loan {
    struct mqt_footprint footprint;
    struct mqt_borrower borrower;
    bool has_checksum;
    bool is_shared; /* Then a change is the same error. */
    uint64_t checksum;
    struct sample *sample;
    mqt_word request;
    struct mqt_loan *next, **link; /* In its list. `link` points to it. */
    struct mqt_loan *children[2];
    int64_t highest; /* Of all the footprints in its tree. */
};

static struct mqt_loan *trees[2]; /* Those that are read, and those that are written. */
static struct mqt_table tied;     /* By request. */
static size_t loan_count;

static struct mqt_loan *updated(struct mqt_loan *node)
{
    node->highest = node->footprint.high;
    for (int side = 0; side < 2; side++)
        if (node->children[side] && node->children[side]->highest > node->highest)
            node->highest = node->children[side]->highest;
    return node;
}

static int side_for(const struct mqt_loan *node, const struct mqt_loan *loan)
{
    if (loan->footprint.low != node->footprint.low)
        return loan->footprint.low > node->footprint.low;
    return mqt_address(loan) > mqt_address(node);
}

static bool outranks(const struct mqt_loan *one, const struct mqt_loan *other)
{
    return mqt_mix(mqt_address(one)) > mqt_mix(mqt_address(other));
}

static struct mqt_loan *with(struct mqt_loan *node, struct mqt_loan *loan)
{
    if (!node)
        return updated(loan);
    int side = side_for(node, loan);
    struct mqt_loan *child = node->children[side] = with(node->children[side], loan);
    if (!outranks(child, node))
        return updated(node);
    node->children[side] = child->children[!side];
    child->children[!side] = updated(node);
    return updated(child);
}

static struct mqt_loan *joined(struct mqt_loan *left, struct mqt_loan *right)
{
    if (!left || !right)
        return left ? left : right;
    if (outranks(left, right)) {
        left->children[1] = joined(left->children[1], right);
        return updated(left);
    }
    right->children[0] = joined(left, right->children[0]);
    return updated(right);
}

static struct mqt_loan *without(struct mqt_loan *node, const struct mqt_loan *loan)
{
    if (node == loan)
        return joined(node->children[0], node->children[1]);
    int side = side_for(node, loan);
    node->children[side] = without(node->children[side], loan);
    return updated(node);
}

static struct mqt_loan *find_overlap(struct mqt_loan *node, const struct mqt_loan *loan, int64_t *steps)
{
    const struct mqt_footprint *wanted = &loan->footprint;
    for (; node && node->highest > wanted->low && --*steps > 0; node = node->children[1]) {
        struct mqt_loan *found = find_overlap(node->children[0], loan, steps);
        if (found || node->footprint.low >= wanted->high)
            return found;
        bool is_kin = loan->borrower.family && node->borrower.family == loan->borrower.family;
        if (!is_kin && node->footprint.high > wanted->low && mqt_overlap(&node->footprint, wanted, steps))
            return node;
    }
    return NULL;
}

static void note_misuse(enum misuse misuse, const struct mqt_borrower *first,
                        const struct mqt_borrower *second)
{
    static struct mqt_table noted;
    uint64_t key = mqt_mix(mqt_mix(first->site + misuse) + second->site);
    if (mqt_get(&noted, key) || noted.count == MOST_MISUSES || !mqt_put(&noted, key, &noted))
        return;
    mqt_journal_name(first->function);
    mqt_journal_name(second->function);
    MQT_LINE(misuse == CHANGED ? "changed" : "shared", first->function, first->site, first->writes,
             second->function, second->site, second->writes);
}

/* Returns whether a byte has changed for the second time. */
static bool sample_again(const struct mqt_loan *loan)
{
    struct sample *sample = loan->sample;
    unsigned char bytes[SAMPLE_SIZE];
    bool is_second = false;
    size_t size = sample ? mqt_copy_beginning(&loan->footprint, bytes, sample->size) : 0;
    for (size_t i = 0; i < size; i++)
        if (bytes[i] != sample->bytes[i]) {
            is_second |= sample->has_changed[i];
            sample->has_changed[i] = true;
            sample->bytes[i] = bytes[i];
        }
    return is_second;
}

void mqt_lend(struct mqt_loan **list, const struct mqt_borrower *borrower, mqt_word buffer, int64_t count,
              struct mqt_datatype *type)
{
    struct mqt_loan facts = {.borrower = *borrower};
    /* With these, the program can learn that an operation is over by a way that the tracker does not see. */
    if (mqt_peeks_unseen || mqt_process->hooks || !mqt_make_footprint(&facts.footprint, buffer, count, type))
        return;
    int64_t steps = LEAST_STEPS + STEPS_FOR_A_PIECE * mqt_count_pieces(&facts.footprint);
    struct mqt_loan *earlier = find_overlap(trees[true], &facts, &steps);
    if (!earlier && borrower->writes)
        earlier = find_overlap(trees[false], &facts, &steps);
    if (earlier) {
        note_misuse(SHARED, &earlier->borrower, borrower);
        earlier->is_shared = true;
    }

    struct mqt_loan *loan = list && loan_count < MOST_LOANS ? malloc(sizeof *loan) : NULL;
    if (!loan)
        return;
    *loan = facts;
    mqt_hold_datatype(loan->footprint.type);
    loan->is_shared = earlier;
    if (borrower->outlasts_call && !borrower->writes)
        loan->has_checksum = mqt_checksum(&loan->footprint, &loan->checksum);
    loan->sample = borrower->writes_once ? calloc(1, sizeof *loan->sample) : NULL;
    if (loan->sample)
        loan->sample->size = mqt_copy_beginning(&loan->footprint, loan->sample->bytes, SAMPLE_SIZE);
    loan->next = *list;
    loan->link = list;
    if (loan->next)
        loan->next->link = &loan->next;
    *list = loan;
    trees[borrower->writes] = with(trees[borrower->writes], loan);
    loan_count++;
}

static bool has_changed(const struct mqt_loan *loan)
{
    uint64_t checksum = 0;
    if (loan->has_checksum)
        return !mqt_checksum(&loan->footprint, &checksum) || checksum != loan->checksum;
    return sample_again(loan);
}

static void end_loan(struct mqt_loan *loan, const struct mqt_call *call)
{
    if (call && !loan->is_shared && has_changed(loan))
        note_misuse(CHANGED, &loan->borrower,
                    &(struct mqt_borrower){.function = call->function, .site = call->site});
    trees[loan->borrower.writes] = without(trees[loan->borrower.writes], loan);
    *loan->link = loan->next;
    if (loan->next)
        loan->next->link = loan->link;
    if (loan->request)
        mqt_remove(&tied, loan->request, loan);
    mqt_drop_datatype(loan->footprint.type);
    free(loan->sample);
    free(loan);
    loan_count--;
}

void mqt_end_loans(struct mqt_loan **list, const struct mqt_call *call)
{
    for (struct mqt_loan *loan = *list, *next; loan; loan = next) {
        next = loan->next;
        end_loan(loan, call);
    }
}

void mqt_sample_loans(struct mqt_loan *list, uint64_t family)
{
    for (; list && list->borrower.family == family; list = list->next)
        sample_again(list);
}

void mqt_tie_loans(struct mqt_loan *list, uint64_t family, mqt_word request)
{
    while (list && list->borrower.family != family) /* Another thread's may have come since. */
        list = list->next;
    if (list) /* If the MPI shares the handle, a wait would not say which call it ends. */
        mqt_end_tied_loans(request, NULL);
    if (list && mqt_put(&tied, request, list))
        list->request = request;
}

void mqt_end_tied_loans(mqt_word request, const struct mqt_call *call)
{
    struct mqt_loan *loan = mqt_get(&tied, request);
    uint64_t family = loan ? loan->borrower.family : 0;
    for (struct mqt_loan *next; loan && loan->borrower.family == family; loan = next) {
        next = loan->next;
        end_loan(loan, call);
    }
}
