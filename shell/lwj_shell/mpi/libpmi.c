/* A PMI-1 client library for Open MPI 3 and 4, which load one from FLUX_PMI_LIBRARY_PATH instead of
 * speaking on PMI_FD themselves. It has only the calls that they make. features/openmpi.py compiles it. */
#define _POSIX_C_SOURCE 200809L
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SUCCESS = 0, FAIL = -1, INVALID_KEY = 4, INVALID_LENGTH = 8 };

static FILE *server;
static char reply[4096];

static int variable(const char *name, int *result)
{
    const char *text = getenv(name);
    if (!text)
        return FAIL;
    *result = atoi(text);
    return SUCCESS;
}

/* Send one line and read the answer into `reply`. */
static int ask(const char *format, ...)
{
    va_list arguments;
    if (!server)
        return FAIL;
    va_start(arguments, format);
    int sent = vdprintf(fileno(server), format, arguments);
    va_end(arguments);
    if (sent < 0 || !fgets(reply, sizeof reply, server))
        return FAIL;
    reply[strcspn(reply, "\n")] = '\0';
    return strstr(reply, " rc=0") ? SUCCESS : FAIL;
}

static int ask_number(const char *command, const char *key, int *result)
{
    const char *found = ask("cmd=%s\n", command) == SUCCESS ? strstr(reply, key) : NULL;
    if (!found)
        return FAIL;
    *result = atoi(found + strlen(key));
    return SUCCESS;
}

/* Copy the reply's last word, which has this key. */
static int copy_last(const char *key, char *result, int length)
{
    const char *found = strstr(reply, key);
    if (!found)
        return FAIL;
    return snprintf(result, length, "%s", found + strlen(key)) < length ? SUCCESS : INVALID_LENGTH;
}

int PMI_Init(int *spawned)
{
    int fd;
    if (variable("PMI_FD", &fd) != SUCCESS || !(server = fdopen(fd, "r")))
        return FAIL;
    *spawned = 0;
    return ask("cmd=init pmi_version=1 pmi_subversion=1\n");
}

int PMI_Initialized(int *initialized)
{
    *initialized = server != NULL;
    return SUCCESS;
}

int PMI_Finalize(void) { return ask("cmd=finalize\n"); }

int PMI_Abort(int code, const char *message)
{
    fprintf(stderr, "%s\n", message);
    ask("cmd=abort exitcode=%d\n", code);
    exit(code);
}

int PMI_Barrier(void) { return ask("cmd=barrier_in\n"); }
int PMI_Get_rank(int *rank) { return variable("PMI_RANK", rank); }
int PMI_Get_size(int *size) { return variable("PMI_SIZE", size); }
int PMI_Get_appnum(int *number) { return ask_number("get_appnum", " appnum=", number); }
int PMI_Get_universe_size(int *size) { return ask_number("get_universe_size", " size=", size); }
int PMI_KVS_Get_name_length_max(int *length) { return ask_number("get_maxes", " kvsname_max=", length); }
int PMI_KVS_Get_key_length_max(int *length) { return ask_number("get_maxes", " keylen_max=", length); }
int PMI_KVS_Get_value_length_max(int *length) { return ask_number("get_maxes", " vallen_max=", length); }

int PMI_Get_clique_size(int *size)
{
    const char *ranks = getenv("FLUX_LOCAL_RANKS");
    if (!ranks)
        return FAIL;
    for (*size = 1; *ranks; ranks++)
        *size += *ranks == ',';
    return SUCCESS;
}

/* A node's tasks have consecutive ranks. */
int PMI_Get_clique_ranks(int *ranks, int length)
{
    int first;
    if (variable("FLUX_LOCAL_RANKS", &first) != SUCCESS)
        return FAIL;
    for (int i = 0; i < length; i++)
        ranks[i] = first + i;
    return SUCCESS;
}

int PMI_KVS_Get_my_name(char *name, int length)
{
    return ask("cmd=get_my_kvsname\n") == SUCCESS ? copy_last(" kvsname=", name, length) : FAIL;
}

int PMI_KVS_Put(const char *name, const char *key, const char *value)
{
    return ask("cmd=put kvsname=%s key=%s value=%s\n", name, key, value);
}

int PMI_KVS_Commit(const char *name)
{
    (void)name;
    return SUCCESS;
}

int PMI_KVS_Get(const char *name, const char *key, char *value, int length)
{
    if (ask("cmd=get kvsname=%s key=%s\n", name, key) != SUCCESS)
        return INVALID_KEY;
    return copy_last(" value=", value, length);
}
