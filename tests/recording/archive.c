/* Writes an OTF2 archive of two ranks with the OTF2 library, laid out as Score-P lays one out.
   Usage: archive FOLDER [open]; with a second argument, the receive that does not block is never seen to end. */
#include <otf2/otf2.h>

enum { SEND, RECV, ISEND, IRECV, WAITALL, BARRIER, FINALIZE, REGIONS };
enum { LOCATIONS, EVERYBODY, BACKWARDS };
enum { WORLD, REVERSED };

static OTF2_FlushType flush(void *data, OTF2_FileType type, OTF2_LocationRef location, void *caller, bool last) {
  return OTF2_FLUSH;
}

#define IN(region, events) \
  OTF2_EvtWriter_Enter(out, NULL, ++now, region), events, OTF2_EvtWriter_Leave(out, NULL, ++now, region)
#define EVENT(kind, ...) OTF2_EvtWriter_##kind(out, NULL, ++now, __VA_ARGS__)

int main(int argc, char **argv) {
  const char *names[] = {"MPI_Send", "MPI_Recv", "MPI_Isend", "MPI_Irecv", "MPI_Waitall", "MPI_Barrier", "MPI_Finalize"};
  uint64_t groups[3][2] = {{7, 3}, {0, 1}, {1, 0}}, counts[2];
  OTF2_FlushCallbacks callbacks = {flush, NULL};
  OTF2_Archive *archive = OTF2_Archive_Open(argv[1], "traces", OTF2_FILEMODE_WRITE, 1 << 20, 1 << 22,
                                            OTF2_SUBSTRATE_POSIX, OTF2_COMPRESSION_NONE);
  OTF2_Archive_SetFlushCallbacks(archive, &callbacks, NULL);
  OTF2_Archive_SetSerialCollectiveCallbacks(archive);
  OTF2_Archive_OpenEvtFiles(archive);
  for (uint32_t rank = 0; rank < 2; rank++) {
    OTF2_EvtWriter *out = OTF2_Archive_GetEvtWriter(archive, groups[LOCATIONS][rank]);
    uint64_t now = 0;
    /* In the reversed communicator, the other rank has this one's number. */
    IN(IRECV, EVENT(MpiIrecvRequest, 10));
    IN(ISEND, EVENT(MpiIsend, rank, REVERSED, 4, 64, 11));
    IN(WAITALL, (EVENT(MpiIsendComplete, 11), argc > 2 ? 0 : EVENT(MpiIrecv, rank, REVERSED, 4, 64, 10)));
    IN(BARRIER, EVENT(MpiCollectiveEnd, OTF2_COLLECTIVE_OP_BARRIER, WORLD, OTF2_UNDEFINED_UINT32, 0, 0));
    IN(SEND, EVENT(MpiSend, 1 - rank, WORLD, 0, 8));
    IN(RECV, EVENT(MpiRecv, 1 - rank, WORLD, 0, 8));
    IN(FINALIZE, 0);
    counts[rank] = now;
    OTF2_Archive_CloseEvtWriter(archive, out);
  }
  OTF2_Archive_CloseEvtFiles(archive);

  OTF2_GlobalDefWriter *out = OTF2_Archive_GetGlobalDefWriter(archive);
  OTF2_GlobalDefWriter_WriteClockProperties(out, 1000000, 0, counts[0], OTF2_UNDEFINED_TIMESTAMP);
  for (uint32_t region = 0; region < REGIONS; region++) {
    OTF2_GlobalDefWriter_WriteString(out, region, names[region]);
    OTF2_GlobalDefWriter_WriteRegion(out, region, region, region, 0, OTF2_REGION_ROLE_FUNCTION, OTF2_PARADIGM_MPI, 0, 0, 0, 0);
  }
  for (uint32_t rank = 0; rank < 2; rank++)
    OTF2_GlobalDefWriter_WriteLocation(out, groups[LOCATIONS][rank], 0, OTF2_LOCATION_TYPE_CPU_THREAD, counts[rank], rank);
  for (uint32_t group = LOCATIONS; group <= BACKWARDS; group++)
    OTF2_GlobalDefWriter_WriteGroup(out, group, 0, group ? OTF2_GROUP_TYPE_COMM_GROUP : OTF2_GROUP_TYPE_COMM_LOCATIONS,
                                    OTF2_PARADIGM_MPI, 0, 2, groups[group]);
  OTF2_GlobalDefWriter_WriteComm(out, WORLD, 0, EVERYBODY, OTF2_UNDEFINED_COMM, 0);
  OTF2_GlobalDefWriter_WriteComm(out, REVERSED, 0, BACKWARDS, WORLD, 0);
  return OTF2_Archive_Close(archive);
}
