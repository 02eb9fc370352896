/* Recurrent layers and attention. */
#define QD_SEQUENCE_FAMILIES(X) X(recurrent)
