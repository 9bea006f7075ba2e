# Weighted selection without sorting.
#
# Every quantile here is asked for by a budget: it is the smallest value with at most that much weight
# strictly above it. Weight is summed from the top, so small tails keep their digits.

from libc.stdlib cimport malloc


cdef struct Items:
    double* values
    double* weights  # NULL where each value weighs one


cdef inline double* allocate_items(Py_ssize_t size, bint weighted, Items* items, Items* spare) noexcept nogil:
    """Room for `select_many`, in one block that the caller frees."""
    cdef double* block = <double*>malloc((4 if weighted else 2) * size * sizeof(double))
    if block != NULL:
        items[0], spare[0] = Items(block, NULL), Items(block + size, NULL)
        if weighted:
            items.weights, spare.weights = block + 2 * size, block + 3 * size
    return block


cdef inline Items skip_items(Items items, Py_ssize_t count) noexcept nogil:
    items.values += count
    if items.weights != NULL:
        items.weights += count
    return items


cdef inline double choose_pivot(const double* values, Py_ssize_t size) noexcept nogil:
    """The median of three values from scrambled places, so that no ordinary order of input is slow."""
    cdef unsigned long long scrambled = <unsigned long long>size * 0x9E3779B97F4A7C15ULL
    cdef double first = values[((scrambled >> 44) * size) >> 20]
    cdef double second = values[(((scrambled >> 24) & 0xFFFFF) * size) >> 20]
    cdef double third = values[size >> 1]
    return max(min(first, second), min(max(first, second), third))


cdef struct Partition:
    Py_ssize_t below  # how many values are smaller than the pivot
    Py_ssize_t above  # and how many larger
    double weight_above
    double weight_from  # the pivot's own included


cdef inline Partition partition(Items source, Items target, Py_ssize_t size, double pivot) noexcept nogil:
    """Copy smaller values to the front of target and larger ones to its back, without a branch."""
    cdef Py_ssize_t i, front = 0, back = size - 1
    cdef double value, weight, weight_above = 0, weight_from = 0
    cdef double[2] kept
    if source.weights == NULL:
        for i in range(size):
            value = source.values[i]
            target.values[front] = target.values[back] = value
            front += value < pivot
            back -= value > pivot
        return Partition(front, size - 1 - back, size - 1 - back, size - front)
    kept[0] = 0
    for i in range(size):
        value = source.values[i]
        weight = kept[1] = source.weights[i]
        target.values[front] = target.values[back] = value
        target.weights[front] = target.weights[back] = weight
        weight_above += kept[value > pivot]
        weight_from += kept[value >= pivot]
        front += value < pivot
        back -= value > pivot
    return Partition(front, size - 1 - back, weight_above, weight_from)


cdef inline void select_many(
    Items items, Items spare, Py_ssize_t size, double spent,
    const double* budgets, double* out, Py_ssize_t count,
) noexcept nogil:
    """Answer ascending budgets, of which `spent` is already used. Overwrites items and spare."""
    cdef Py_ssize_t larger, settled, top
    cdef double pivot
    cdef Partition parts
    while count > 0 and size > 0:
        pivot = choose_pivot(items.values, size)
        parts = partition(items, spare, size, pivot)
        items, spare = spare, items
        top = size - parts.above
        larger = 0
        while parts.above and larger < count and budgets[larger] < spent + parts.weight_above:
            larger += 1
        settled = larger
        while settled < count and (parts.below == 0 or budgets[settled] < spent + parts.weight_from):
            out[settled] = pivot
            settled += 1
        if larger:
            select_many(
                skip_items(items, top), skip_items(spare, top), parts.above, spent, budgets, out, larger
            )
        spent += parts.weight_from
        size = parts.below
        budgets += settled
        out += settled
        count -= settled
