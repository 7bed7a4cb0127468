/* Every rank waits for an OpenCL event that nothing completes. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

int main(void)
{
    int rank;
    cl_platform_id platform;
    cl_device_id device;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (clGetPlatformIDs(1, &platform, NULL) ||
        clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL))
        return 1;
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    cl_event never = clCreateUserEvent(context, NULL);
    clEnqueueMarkerWithWaitList(queue, 1, &never, NULL);
    printf("ready %d %d\n", rank, getpid());
    fflush(stdout);
    clFinish(queue);
    MPI_Finalize();
}
