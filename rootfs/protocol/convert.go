package protocol

// each converts a list, and keeps an empty one nil.
func each[From, To any](list []From, convert func(From) To) []To {
	var converted []To
	for _, item := range list {
		converted = append(converted, convert(item))
	}
	return converted
}

func retype[To, From ~string](list []From) []To {
	return each(list, func(item From) To { return To(item) })
}

// required turns an optional number of the OCI spec into the protocol's, which is absent when it equals none.
func required[T any](value *T, none T) T {
	if value == nil {
		return none
	}
	return *value
}

// optional undoes required.
func optional[T comparable](value, none T) *T {
	if value == none {
		return nil
	}
	return &value
}
