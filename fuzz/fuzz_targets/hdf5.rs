#![no_main]

tensorwire_fuzz::parser_target!(Hdf5);
