// C++'s clocks, timed waits and random device. Each rank sends what it has read to rank 0, which takes it in any order.
#include <cassert>
#include <chrono>
#include <condition_variable>
#include <future>
#include <mpi.h>
#include <random>
#include <thread>

using namespace std::chrono;

int main() {
    int rank, size, level;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    auto start = steady_clock::now();
    std::mutex mutex;
    std::unique_lock<std::mutex> lock(mutex);
    std::condition_variable condition;
    std::promise<void> promise;
    std::this_thread::sleep_for(hours(10));
    assert(!condition.wait_for(lock, hours(10), [] { return false; }));
    assert(condition.wait_until(lock, system_clock::now() + hours(10)) == std::cv_status::timeout);
    assert(promise.get_future().wait_for(hours(10)) == std::future_status::timeout);
    assert(steady_clock::now() - start >= hours(40));
    long values[] = {std::random_device()(), system_clock::now().time_since_epoch().count()};
    if (rank != 0) MPI_Send(values, 2, MPI_LONG, 0, 0, MPI_COMM_WORLD);
    for (int i = 1; rank == 0 && i < size; i++)
        MPI_Recv(values, 2, MPI_LONG, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    auto answer = std::async(std::launch::async, [] { return std::this_thread::sleep_for(milliseconds(20)), 7; });
    assert(answer.wait_for(hours(10)) == std::future_status::ready && answer.get() == 7);
    return MPI_Finalize();
}
