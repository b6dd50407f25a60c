// usage: relay INPUT OUTPUT
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tensorwire.h>

static tw_error *print(const tw_tensor *tensor) {
  printf("%s %s", tw_tensor_name(tensor), tw_tensor_dtype(tensor));
  for (size_t axis = 0; axis < tw_tensor_rank(tensor); axis++) printf(" %" PRId64, tw_tensor_shape(tensor)[axis]);
  printf(":");
  tw_error *error = NULL;
  if (strcmp(tw_tensor_dtype(tensor), "f32") == 0) {
    float *values = malloc(tw_tensor_byte_len(tensor));
    error = tw_tensor_copy(tensor, values, tw_tensor_byte_len(tensor));
    for (size_t at = 0; !error && at < tw_tensor_len(tensor); at++) printf(" %g", values[at]);
    free(values);
  }
  printf("\n");
  return error;
}

int main(int count, char **arguments) {
  if (count != 3) return 2;
  tw_tensors *tensors;
  tw_error *error = tw_load(arguments[1], NULL, &tensors);
  for (size_t index = 0; !error && index < tw_tensors_len(tensors); index++) {
    error = print(tw_tensors_get(tensors, index));
  }
  if (!error) error = tw_save(arguments[2], tensors, NULL);
  tw_tensors_free(tensors);
  if (!error) return 0;
  fprintf(stderr, "error: %s\n", tw_error_message(error));
  tw_error_free(error);
  return 1;
}
