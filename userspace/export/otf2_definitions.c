#include <stdio.h>

#include "analysis/names.h"
#include "base/escape.h"
#include "export/otf2_archive.h"

#define GROUP_ALL_LOCATIONS 0

struct definitions {
    const struct archive *archive;
    const struct job *job;
    OTF2_GlobalDefWriter *writer;
    OTF2_StringRef strings;
};

static OTF2_StringRef string(struct definitions *self, const char *text)
{
    char printable[2048];

    OTF2_GlobalDefWriter_WriteString(self->writer, self->strings,
                                     escape_terminal(text, printable, sizeof printable));
    return self->strings++;
}

static void write_system(struct definitions *self)
{
    const struct job *job = self->job;
    OTF2_StringRef node = string(self, "node"), machine = string(self, "machine");
    OTF2_SystemTreeNodeRef *nodes = alloc_zeroed(job->hosts.count, sizeof *nodes), count = 0;
    char name[300];

    OTF2_GlobalDefWriter_WriteSystemTreeNode(self->writer, 0, string(self, job->name ?: "MPI job"), machine,
                                             OTF2_UNDEFINED_SYSTEM_TREE_NODE);
    for (uint32_t rank = 0; rank < self->archive->rank_count; rank++) {
        uint32_t host = rank < job->ranks.count ? job->ranks.at[rank].host : 0;
        if (!nodes[host])
            OTF2_GlobalDefWriter_WriteSystemTreeNode(self->writer, nodes[host] = ++count,
                                                     string(self, job->hosts.at[host].name ?: "unknown host"),
                                                     node, 0);
    }
    for (uint32_t rank = 0; rank < self->archive->rank_count; rank++) {
        snprintf(name, sizeof name, "MPI Rank %u", rank);
        OTF2_GlobalDefWriter_WriteLocationGroup(
            self->writer, rank, string(self, name), OTF2_LOCATION_GROUP_TYPE_PROCESS,
            nodes[rank < job->ranks.count ? job->ranks.at[rank].host : 0], OTF2_UNDEFINED_LOCATION_GROUP);
    }
    VEC_EACH (location, self->archive->locations) {
        const struct job_thread *thread = &job->threads.at[location->thread];
        if (location->thread)
            snprintf(name, sizeof name, "%s %d", thread->name ?: "thread", thread->tid);
        OTF2_GlobalDefWriter_WriteLocation(
            self->writer, (OTF2_LocationRef)(location - self->archive->locations.at),
            string(self, location->thread ? name : "thread"), OTF2_LOCATION_TYPE_CPU_THREAD, location->events,
            (OTF2_LocationGroupRef)location->rank);
    }
    free(nodes);
}

static OTF2_RegionRole role_of(enum function_class class)
{
    switch (class) {
    case CLASS_SEND:
    case CLASS_RECV:
    case CLASS_SENDRECV:
    case CLASS_PROBE:
    case CLASS_START:
        return OTF2_REGION_ROLE_POINT2POINT;
    case CLASS_BARRIER:
        return OTF2_REGION_ROLE_BARRIER;
    case CLASS_BCAST:
    case CLASS_SCATTER:
        return OTF2_REGION_ROLE_COLL_ONE2ALL;
    case CLASS_REDUCE:
    case CLASS_GATHER:
        return OTF2_REGION_ROLE_COLL_ALL2ONE;
    case CLASS_ALLREDUCE:
    case CLASS_ALLGATHER:
    case CLASS_ALLTOALL:
    case CLASS_REDUCE_SCATTER:
        return OTF2_REGION_ROLE_COLL_ALL2ALL;
    case CLASS_SCAN:
    case CLASS_NEIGHBOR:
        return OTF2_REGION_ROLE_COLL_OTHER;
    case CLASS_RMA:
        return OTF2_REGION_ROLE_RMA;
    case CLASS_FILE:
        return OTF2_REGION_ROLE_FILE_IO;
    default:
        return OTF2_REGION_ROLE_FUNCTION;
    }
}

static void write_regions(struct definitions *self)
{
    OTF2_StringRef empty = string(self, ""), mpi = string(self, "MPI");

    OTF2_GlobalDefWriter_WriteParadigm(self->writer, OTF2_PARADIGM_MPI, mpi, OTF2_PARADIGM_CLASS_PROCESS);
    for (uint32_t i = 0; i < self->archive->regions.count; i++) {
        const struct function *function = function_get(self->archive->regions.at[i]);
        OTF2_StringRef name = string(self, function->name);
        OTF2_GlobalDefWriter_WriteRegion(self->writer, i, name, name, empty, role_of(function->class),
                                         OTF2_PARADIGM_MPI, OTF2_REGION_FLAG_NONE, mpi, 0, 0);
    }
}

static void write_group(struct definitions *self, OTF2_GroupRef group, const int32_t *members, size_t count)
{
    uint64_t *wide = alloc_zeroed(count + 1, sizeof *wide);

    for (size_t i = 0; i < count; i++)
        wide[i] = members ? (uint64_t)members[i] : i;
    OTF2_GlobalDefWriter_WriteGroup(self->writer, group, string(self, ""),
                                    group == GROUP_ALL_LOCATIONS ? OTF2_GROUP_TYPE_COMM_LOCATIONS
                                                                 : OTF2_GROUP_TYPE_COMM_GROUP,
                                    OTF2_PARADIGM_MPI, OTF2_GROUP_FLAG_NONE, (uint32_t)count, wide);
    free(wide);
}

static void write_communicators(struct definitions *self)
{
    const struct archive *archive = self->archive;

    write_group(self, GROUP_ALL_LOCATIONS, NULL, archive->rank_count);
    for (uint32_t i = 0; i < archive->comms.count; i++) {
        const struct communicator *own = &archive->comms.at[i];
        const struct job_comm *comm = &self->job->comms.at[own->comm];
        char *name = alloc_printf("%s%s", name_of_comm(self->job, own->comm).text,
                                  own->known ? "" : " (members unknown)");
        write_group(self, i + 1, own->known ? comm->members : NULL,
                    own->known ? (size_t)comm->size : archive->rank_count);
        OTF2_GlobalDefWriter_WriteComm(self->writer, i, string(self, name), i + 1, OTF2_UNDEFINED_COMM,
                                       OTF2_COMM_FLAG_NONE);
        free(name);
    }
}

void archive_write_definitions(struct archive *archive)
{
    const struct job *job = archive->job;
    struct definitions self = {archive, job, OTF2_Archive_GetGlobalDefWriter(archive->otf2), 0};
    uint64_t unix_ns = (uint64_t)job->origin_unix_ns + (uint64_t)archive->base_ns - (uint64_t)job->origin_ns;

    if (!self.writer)
        return;
    OTF2_GlobalDefWriter_WriteClockProperties(self.writer, 1000000000, 0, archive->last_time + 1,
                                              job->origin_unix_ns ? unix_ns : OTF2_UNDEFINED_TIMESTAMP);
    for (uint32_t site = 0; site < job->sites.count; site++)
        string(&self, site ? name_of_site(job, site).text : "");
    OTF2_StringRef source = string(&self, "source");

    OTF2_GlobalDefWriter_WriteAttribute(self.writer, ATTRIBUTE_SOURCE, source,
                                        string(&self, "where the call was made"), OTF2_TYPE_STRING);
    write_system(&self);
    write_regions(&self);
    write_communicators(&self);
}
