/* The one definition of the records that cross from a reader to Python.
 *
 * Records and fields are named as in mpiqueues/model/__init__.py, which says what each means. Readers take
 * their types from here, the extension hands the same lists to Python, and a test compares them with the
 * model. */
#ifndef MPIQUEUES_FIELDS_H
#define MPIQUEUES_FIELDS_H

#include <stdint.h>

/* clang-format off */

/* The values of each choice, as X(constant, text). */
#define MQ_STATES(X) \
    X(MQ_STATE_PENDING, "pending") X(MQ_STATE_MATCHED, "matched") X(MQ_STATE_COMPLETE, "complete") \
    X(MQ_STATE_INACTIVE, "inactive") X(MQ_STATE_CANCELLED, "cancelled")
#define MQ_MODES(X) \
    X(MQ_MODE_STANDARD, "standard") X(MQ_MODE_SYNCHRONOUS, "synchronous") X(MQ_MODE_BUFFERED, "buffered") \
    X(MQ_MODE_READY, "ready")
#define MQ_PROTOCOLS(X) X(MQ_PROTOCOL_EAGER, "eager") X(MQ_PROTOCOL_RENDEZVOUS, "rendezvous")
#define MQ_PHASES(X) \
    X(MQ_PHASE_NOT_INITIALIZED, "not-initialized") X(MQ_PHASE_INITIALIZING, "initializing") \
    X(MQ_PHASE_RUNNING, "running") X(MQ_PHASE_FINALIZING, "finalizing") X(MQ_PHASE_FINALIZED, "finalized")
#define MQ_THREAD_LEVELS(X) \
    X(MQ_THREAD_SINGLE, "single") X(MQ_THREAD_FUNNELED, "funneled") X(MQ_THREAD_SERIALIZED, "serialized") \
    X(MQ_THREAD_MULTIPLE, "multiple")
#define MQ_COMMUNICATOR_KINDS(X) \
    X(MQ_KIND_COMMUNICATOR, "communicator") X(MQ_KIND_WINDOW, "window") X(MQ_KIND_FILE, "file")
#define MQ_TOPOLOGY_KINDS(X) \
    X(MQ_TOPOLOGY_CARTESIAN, "cartesian") X(MQ_TOPOLOGY_GRAPH, "graph") \
    X(MQ_TOPOLOGY_DISTRIBUTED_GRAPH, "distributed-graph")
#define MQ_CONNECTION_STATES(X) \
    X(MQ_CONNECTING, "connecting") X(MQ_CONNECTED, "connected") X(MQ_CONNECTION_FAILED, "failed")
#define MQ_HANDLE_STATES(X) X(MQ_HANDLE_NULL, "null") X(MQ_HANDLE_FREED, "freed") X(MQ_HANDLE_INVALID, "invalid")

#define MQ_CHOICES(X) \
    X(MQ_STATES) X(MQ_MODES) X(MQ_PROTOCOLS) X(MQ_PHASES) X(MQ_THREAD_LEVELS) X(MQ_COMMUNICATOR_KINDS) \
    X(MQ_TOPOLOGY_KINDS) X(MQ_CONNECTION_STATES) X(MQ_HANDLE_STATES)

/* Each record's fields, as F(kind, name) or C(name, choice). A field of kind K is put with mq_put_K. */
#define MQ_PROCESS(F, C) \
    F(number, world_rank) F(number, world_size) F(text, host) F(text, job) F(text, mpi) C(phase, MQ_PHASES) \
    C(thread_level, MQ_THREAD_LEVELS) F(flag, hidden_requests) F(flag, tracked) F(flag, hooks) \
    F(unsigned, progress) F(list, activities) F(list, notes) F(list, transports) F(object, transit)
#define MQ_COMMUNICATOR(F, C) \
    F(text, name) F(number, rank) F(number, size) F(number, id) F(unsigned, handle) F(text, context) \
    F(number, context_id) F(ranks, group) F(flag, inter) F(ranks, remote_group) F(object, topology) \
    F(flag, freed) F(unsigned, posted) F(list, traffic) F(unsigned, collective_count) F(list, collectives) \
    C(kind, MQ_COMMUNICATOR_KINDS) F(site, site) F(list, null_sends) F(list, partners) F(unsigned, owner) \
    F(list, wildcard_matches) F(object, counts)
#define MQ_PARTNER(F, C) \
    F(number, world_peer) F(object, lock) F(number, unflushed) F(unsigned, starts) F(unsigned, completes) \
    F(unsigned, posts)
#define MQ_LOCK(F, C) F(flag, exclusive) F(flag, accessed) F(flag, acquired) F(flag, releasing) F(site, site)
#define MQ_TOPOLOGY(F, C) \
    C(kind, MQ_TOPOLOGY_KINDS) F(list, dimensions) F(list, periods) F(list, coordinates) F(list, neighbours) \
    F(list, sources) F(list, destinations)
#define MQ_TRAFFIC(F, C) \
    F(number, peer) F(unsigned, sent) F(unsigned, received) F(unsigned, sent_digest) \
    F(unsigned, received_digest) F(number, lowest_tag) F(number, highest_tag) F(list, recent)
#define MQ_ENVELOPE(F, C) F(number, tag) F(number, bytes) F(site, site) F(number, world_peer)
#define MQ_COUNTS(F, C) F(unsigned, sequence) F(list, sent) F(list, received)
#define MQ_COLLECTIVE(F, C) \
    F(text, function) F(unsigned, sequence) F(number, root) F(text, operation) F(number, bytes) \
    F(flag, active) F(flag, waited_on) F(unsigned, request) F(site, site)
#define MQ_ACTIVITY(F, C) \
    F(text, function) F(number, thread) F(site, site) F(flag, polling) F(unsigned, polls) F(flag, untracked) \
    F(number, target) F(ranks, targets) F(unsigned, window)
#define MQ_TRANSPORT(F, C) \
    F(number, world_peer) F(text, name) F(text, device) C(state, MQ_CONNECTION_STATES) F(unsigned, queued) \
    F(unsigned, unsent_bytes) F(unsigned, unread_bytes) F(unsigned, unacknowledged) F(unsigned, unconfirmed) \
    F(flag, hidden)
#define MQ_TRANSIT(F, C) F(unsigned, unsent) F(unsigned, unread) F(unsigned, arrivals) F(unsigned, digest) F(flag, partial)

/* Answers to questions, which are no part of the model. A request's answer also has an operation's fields,
 * and a communicator's has a communicator's. */
#define MQ_HANDLE(F, C) \
    C(handle_state, MQ_HANDLE_STATES) F(text, kind) F(text, communicator) F(number, size) F(ranks, group)
#define MQ_INSTALL(F, C) F(text, version) F(text, pml) F(text, bindir) F(text, includedir)
/* File descriptors, beside a process's fields and a transport's. Python asks the kernel about them. */
#define MQ_TCP(F, C) F(list, sockets) F(number, socket) F(flag, backlog_only)
/* Beside a process's fields: the lines of Python for which some addresses of call sites stand. */
#define MQ_PYTHON(F, C) F(list, python_sites) F(unsigned, address) F(text, function) F(text, file) F(number, line)

#define MQ_RECORDS(X) \
    X(process, MQ_PROCESS) X(communicator, MQ_COMMUNICATOR) X(topology, MQ_TOPOLOGY) X(traffic, MQ_TRAFFIC) \
    X(envelope, MQ_ENVELOPE) X(collective, MQ_COLLECTIVE) X(activity, MQ_ACTIVITY) X(transport, MQ_TRANSPORT) \
    X(partner, MQ_PARTNER) X(lock, MQ_LOCK) X(counts, MQ_COUNTS) \
    X(transit, MQ_TRANSIT) X(handle, MQ_HANDLE) X(install, MQ_INSTALL) X(tcp, MQ_TCP) X(python, MQ_PYTHON)

/* An operation is a structure of fixed size. Its kinds of field, and how each says "unknown":
 *   wide    an address, a size or a count              MQ_UNKNOWN_WIDE
 *   caller  the return address of the call that made it  0
 *   small   a rank or a tag, which may be MQ_ANY       MQ_UNKNOWN_SMALL
 *   name    what `mq_name` returned                    0
 *   maybe   true or false                              MQ_UNKNOWN
 *   truth   true or false                              never unknown
 *   choice  one of its constants                       MQ_UNKNOWN */
#define MQ_OPERATION(F, C) \
    F(wide, bytes) F(wide, count) F(wide, datatype_size) F(wide, buffer) F(wide, request) F(wide, sequence) \
    F(wide, transferred) F(wide, actual_bytes) F(wide, transfer) F(wide, object) F(wide, part_of) F(caller, site) \
    F(small, peer) F(small, world_peer) F(small, tag) F(small, actual_peer) F(small, actual_world_peer) \
    F(small, actual_tag) F(small, thread) F(name, datatype) F(name, collective) \
    C(state, MQ_STATES) C(mode, MQ_MODES) C(protocol, MQ_PROTOCOLS) F(maybe, waited_on) F(maybe, system_buffer) \
    F(truth, internal) F(truth, probe) F(truth, persistent) F(truth, out_of_order) F(truth, inferred)

#define MQ_UNKNOWN_WIDE UINT64_MAX
enum { MQ_UNKNOWN_SMALL = INT32_MIN, MQ_ANY = INT32_MIN + 1, MQ_UNKNOWN = UINT8_MAX };

#define MQ_CONSTANT(constant, text) constant,
#define MQ_ENUMERATION(CHOICE) enum { CHOICE(MQ_CONSTANT) };
MQ_CHOICES(MQ_ENUMERATION)

#define MQ_TEXT_OF(constant, text) text,
/* The texts of a choice, in the order of its constants, ending with null. */
#define MQ_TEXTS_OF(CHOICE) ((const char *const[]){CHOICE(MQ_TEXT_OF) 0})

typedef uint64_t mq_wide, mq_caller;
typedef int32_t mq_small;
typedef uint32_t mq_name_number;
typedef uint8_t mq_maybe, mq_truth;

#define MQ_MEMBER_wide mq_wide
#define MQ_MEMBER_caller mq_caller
#define MQ_MEMBER_small mq_small
#define MQ_MEMBER_name mq_name_number
#define MQ_MEMBER_maybe mq_maybe
#define MQ_MEMBER_truth mq_truth
#define MQ_MEMBER(kind, field) MQ_MEMBER_##kind field;
#define MQ_CHOICE_MEMBER(field, CHOICE) uint8_t field;
struct mq_operation {
    MQ_OPERATION(MQ_MEMBER, MQ_CHOICE_MEMBER)
};

#define MQ_BLANK_wide MQ_UNKNOWN_WIDE
#define MQ_BLANK_caller 0
#define MQ_BLANK_small MQ_UNKNOWN_SMALL
#define MQ_BLANK_name 0
#define MQ_BLANK_maybe MQ_UNKNOWN
#define MQ_BLANK_truth 0
#define MQ_BLANK(kind, field) .field = MQ_BLANK_##kind,
#define MQ_BLANK_CHOICE(field, CHOICE) .field = MQ_UNKNOWN,
/* Every operation starts as this, of which nothing is known. Zeros would claim rank 0 and tag 0. */
#define MQ_BLANK_OPERATION ((struct mq_operation){MQ_OPERATION(MQ_BLANK, MQ_BLANK_CHOICE)})

/* clang-format on */

#endif
