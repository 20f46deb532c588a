# The first cache of a wheel's build. It builds for the GPUs that ./dev would, and so heeds
# AFZ_CUDA and AFZ_SM.
execute_process(
  COMMAND bash -euc "source scripts/common.sh; source scripts/cuda.sh; cuda_targets"
  WORKING_DIRECTORY ${CMAKE_CURRENT_LIST_DIR}/..
  OUTPUT_VARIABLE targets OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
if(targets)
  find_program(CMAKE_CUDA_COMPILER nvcc PATHS /usr/local/cuda/bin REQUIRED)
  set(CMAKE_CUDA_ARCHITECTURES "${targets}" CACHE STRING "" FORCE)
  set(AFZ_CUDA ON CACHE BOOL "" FORCE)
else()
  set(AFZ_CUDA OFF CACHE BOOL "" FORCE)
endif()
