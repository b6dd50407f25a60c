// usage: relay INPUT OUTPUT
package main

// #cgo pkg-config: tensorwire
// #include <stdlib.h>
// #include <tensorwire.h>
import "C"

import (
	"errors"
	"fmt"
	"os"
	"unsafe"
)

func check(failure *C.tw_error) error {
	if failure == nil {
		return nil
	}
	defer C.tw_error_free(failure)
	return errors.New(C.GoString(C.tw_error_message(failure)))
}

func show(tensor *C.tw_tensor) error {
	dtype := C.GoString(C.tw_tensor_dtype(tensor))
	fmt.Print(C.GoString(C.tw_tensor_name(tensor)), " ", dtype)
	for _, size := range unsafe.Slice(C.tw_tensor_shape(tensor), C.tw_tensor_rank(tensor)) {
		fmt.Print(" ", size)
	}
	fmt.Print(":")
	if dtype == "f32" {
		values := make([]float32, C.tw_tensor_len(tensor))
		into := unsafe.Pointer(unsafe.SliceData(values))
		if err := check(C.tw_tensor_copy(tensor, into, C.tw_tensor_byte_len(tensor))); err != nil {
			return err
		}
		for _, value := range values {
			fmt.Print(" ", value)
		}
	}
	fmt.Println()
	return nil
}

func relay(input, output string) error {
	from, to := C.CString(input), C.CString(output)
	defer C.free(unsafe.Pointer(from))
	defer C.free(unsafe.Pointer(to))

	var tensors *C.tw_tensors
	if err := check(C.tw_load(from, nil, &tensors)); err != nil {
		return err
	}
	defer C.tw_tensors_free(tensors)
	for index := range C.tw_tensors_len(tensors) {
		if err := show(C.tw_tensors_get(tensors, index)); err != nil {
			return err
		}
	}
	return check(C.tw_save(to, tensors, nil))
}

func main() {
	if len(os.Args) != 3 {
		os.Exit(2)
	}
	if err := relay(os.Args[1], os.Args[2]); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}
