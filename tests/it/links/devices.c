/* A stand-in for libibverbs that describes devices which Soft-RoCE cannot imitate. It moves no data. */
#include <endian.h>
#include <infiniband/verbs.h>
#include <stdlib.h>
#include <string.h>

#undef ibv_query_port

static struct ibv_device efa = {.name = "efa_0", .transport_type = IBV_TRANSPORT_UNSPECIFIED};
static struct ibv_device iwarp = {.name = "cxgb4_0", .transport_type = IBV_TRANSPORT_IWARP};
static struct ibv_device irdma = {.name = "irdma0", .transport_type = IBV_TRANSPORT_IB};
static struct ibv_device partitioned = {.name = "hca0", .transport_type = IBV_TRANSPORT_IB};
static const uint16_t PARTITIONS[] = {0x7fff, 0, 0x8012};

struct ibv_device **ibv_get_device_list(int *count) {
    static struct ibv_device *devices[] = {&efa, &iwarp, &irdma, &partitioned, NULL};
    *count = 4;
    return devices;
}

const char *ibv_get_device_name(struct ibv_device *device) { return device->name; }

struct ibv_context *ibv_open_device(struct ibv_device *device) {
    struct ibv_context *context = calloc(1, sizeof *context);
    context->device = device;
    return context;
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *device) {
    device->phys_port_cnt = 1;
    device->max_srq = context->device == &iwarp || context->device == &partitioned;
    return 0;
}

int ibv_query_port(struct ibv_context *context, uint8_t number, struct _compat_ibv_port_attr *attributes) {
    *(struct ibv_port_attr *)attributes = (struct ibv_port_attr){
        .state = IBV_PORT_ACTIVE, .active_mtu = IBV_MTU_4096, .gid_tbl_len = 1, .pkey_tbl_len = 3, .lid = 7};
    return 0;
}

int ibv_query_gid(struct ibv_context *context, uint8_t port, int index, union ibv_gid *gid) {
    *gid = (union ibv_gid){.raw = {0xfe, 0x80, [15] = 1}};
    return 0;
}

int ibv_query_pkey(struct ibv_context *context, uint8_t port, int index, __be16 *key) {
    *key = htobe16(PARTITIONS[index]);
    return 0;
}

/* The other functions that must exist. Those that are called only have to succeed. */
#define NOTHING(name) \
    int nothing_##name(void) __asm__("ibv_" #name); \
    int nothing_##name(void) { return 0; }
NOTHING(fork_init) NOTHING(free_device_list) NOTHING(close_device) NOTHING(get_async_event) NOTHING(ack_async_event)
NOTHING(alloc_pd) NOTHING(dealloc_pd) NOTHING(reg_mr) NOTHING(dereg_mr) NOTHING(create_comp_channel)
NOTHING(destroy_comp_channel) NOTHING(create_cq) NOTHING(destroy_cq) NOTHING(get_cq_event) NOTHING(ack_cq_events)
NOTHING(create_srq) NOTHING(destroy_srq) NOTHING(create_qp) NOTHING(modify_qp) NOTHING(destroy_qp)
NOTHING(wc_status_str) NOTHING(event_type_str)
