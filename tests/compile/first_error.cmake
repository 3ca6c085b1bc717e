# Runs COMMAND, a compiler, and passes if it fails and its first error has the words EXPECTED.
execute_process(COMMAND ${COMMAND} RESULT_VARIABLE status ERROR_VARIABLE output OUTPUT_VARIABLE output)
string(REGEX MATCH "error: [^\n]*" first_error "${output}")
string(FIND "${first_error}" "${EXPECTED}" found)
if(status EQUAL 0 OR found EQUAL -1)
  message(FATAL_ERROR "The first error should say \"${EXPECTED}\":\n${output}")
endif()
