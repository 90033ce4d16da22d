#define xSemaphoreCreateBinaryStatic(memory) (sem_init(memory, 0, 0) ? NULL : (memory))
#define xSemaphoreTake(semaphore, ticks) (sem_wait(semaphore) == 0)
#define xSemaphoreGive(semaphore) sem_post(semaphore)
