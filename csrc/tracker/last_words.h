/* What the languages' runtimes know of why a rank gives up: the message of an assertion or of a Fortran
 * error, and a C++ or Python exception that nothing caught. */
#ifndef MPIQUEUES_TRACKER_LAST_WORDS_H
#define MPIQUEUES_TRACKER_LAST_WORDS_H

#include "root.h"

/* Must come before the interpreter starts. It does nothing in a process that has none. */
void mqt_listen_to_python(void);
/* Looks up what `mqt_tell_last_words` needs, since a dying process cannot. */
void mqt_find_runtimes(void);
/* Something that the program writes to standard error. */
void mqt_note_error_output(const void *bytes, size_t size);
bool mqt_has_python_exception(void);
/* Adds them to the notice of a failure that this thread has brought about itself. */
void mqt_tell_last_words(void);

#endif
