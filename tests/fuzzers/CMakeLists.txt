# A libFuzzer program for each reader of users' files, built by clang whatever the project's
# compiler is. CTest runs each briefly. For longer: fuzz_npy -max_total_time=600 NEW_FOLDER seeds/npy
set(root ${PROJECT_SOURCE_DIR})
set(flags -std=gnu11 -D_GNU_SOURCE -O1 -g -I${root} -I${root}/include
  -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
file(GLOB_RECURSE headers CONFIGURE_DEPENDS ${root}/core/*.h ${root}/reports/*.h fuzzer.h)

# The patterns, from the project's root, name the reader's sources.
function(afz_fuzzer name)
  list(TRANSFORM ARGN PREPEND ${root}/ OUTPUT_VARIABLE patterns)
  file(GLOB sources CONFIGURE_DEPENDS ${name}.c ${root}/core/base.c ${patterns})
  set(program ${PROJECT_BINARY_DIR}/fuzz_${name})
  add_custom_command(OUTPUT ${program} DEPENDS ${sources} ${headers} VERBATIM
    COMMAND clang ${flags} ${sources} -ljansson -lm -o ${program})
  add_custom_target(fuzzer_${name} ALL DEPENDS ${program})

  # libFuzzer adds what it finds to the first folder, so that is not the one with the seeds.
  set(found ${CMAKE_CURRENT_BINARY_DIR}/${name})
  file(MAKE_DIRECTORY ${found})
  add_test(NAME fuzz_${name} COMMAND ${program} -seed=1 -runs=20000 -verbosity=0 ${found}
    ${CMAKE_CURRENT_SOURCE_DIR}/seeds/${name})
endfunction()

afz_fuzzer(case core/case*.c core/keys.c core/words.c core/dtype.c)
afz_fuzzer(profile core/profile_text.c core/words.c core/dtype.c)
afz_fuzzer(npy core/files/array.c core/files/npy.c)
afz_fuzzer(safetensors core/files/array.c core/files/safetensors.c)
afz_fuzzer(results core/record_[lr]*.c core/result.c core/map.c core/case*.c core/keys.c
  core/words.c core/dtype.c reports/*.c reports/html/*.c)
