#include "sessions.h"
#include "loader.h"

enum { MOST_SESSIONS = 64 };

bool mqt_has_world;

static mqt_word sessions[MOST_SESSIONS];
static int count;

void mqt_add_session(mqt_word session)
{
    mqt_lock();
    if (count < MOST_SESSIONS)
        sessions[count++] = session;
    else
        mqt_process->exhausted = true;
    mqt_unlock();
}

void mqt_remove_session(mqt_word session)
{
    mqt_lock();
    for (int i = 0; i < count; i++)
        if (sessions[i] == session)
            sessions[i] = sessions[--count];
    mqt_unlock();
}

bool mqt_has_sessions(void)
{
    return __atomic_load_n(&count, __ATOMIC_RELAXED) > 0;
}

bool mqt_group_of_job(mqt_result *group)
{
    typedef int from_set(mqt_word session, const char *name, mqt_result *group);
    if (mqt_has_world)
        return mqt_abi.Comm_group(mqt_abi.world, group) == 0;
    mqt_lock();
    mqt_word session = count ? sessions[count - 1] : 0;
    mqt_unlock();
    from_set *ask = (from_set *)mqt_find_next("PMPI_Group_from_session_pset");
    return session && ask && ask(session, "mpi://WORLD", group) == 0;
}

int mqt_rank_in_job(int *size)
{
    int rank = MQT_NONE;
    mqt_result all;
    if (!mqt_group_of_job(&all))
        return MQT_NONE;
    mqt_word group = mqt_handle_at((mqt_word)&all, 0);
    if (mqt_abi.Group_size(group, size) != 0 || mqt_abi.Group_rank(group, &rank) != 0)
        rank = MQT_NONE;
    mqt_abi.Group_free(&all);
    return rank;
}
