#!/bin/sh
# Stands in for libtool when the programs of MPICH's suite are linked. They use only static
# libraries, and libtool itself takes several times as long as the compiler.
for word; do
    shift
    case $word in
        --silent | --tag=* | --mode=link) ;;
        *.la)
            name=${word##*/}
            set -- "$@" "${word%/*}/.libs/${name%.la}.a"
            ;;
        *) set -- "$@" "$word" ;;
    esac
done
# The tests' helpers call the datatype pools, whose library comes before theirs.
for word; do
    case $word in *.a) set -- "$@" "$word" ;; esac
done
exec "$@"
